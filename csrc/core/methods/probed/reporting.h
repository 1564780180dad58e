// Sums up what a call did. A wave takes one head.
#pragma once

#include "core/methods/probed/residuals.h"
#include "core/stages/routes.h"

namespace rdna35 {

struct ReportingJob {
  int heads;
  Table<RouteLength> routes;
  Report report;
  // Neither is there if the call was dense from the start.
  Table<ProbeResiduals::Squares> squares = {};
  Table<float> weights = {};

  int64_t items() const { return ceil_div(heads, kMaxWaves); }
};

template <class E>
struct Reporting {
  using Engine = E;
  using Job = ReportingJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    for_waves<E>(item, job.heads, [&](int head) {
      float kept = 0, left_out = 0, residual = 0, exact = 0;
      for (int block = E::lane(); block < job.routes.rows; block += E::kLanes) {
        kept += job.routes(head, block)->blocks + job.routes(head, block)->rounded;
        left_out += job.routes(head, block)->left_out;
      }
      for (int i = E::lane(); i < job.squares.rows * job.squares.columns; i += E::kLanes) {
        const float weight = *job.weights(head, i % job.weights.rows);
        residual += weight * job.squares(head)[i].residual;
        exact += weight * job.squares(head)[i].exact;
      }
      const float share_left_out = ratio(left_out, kept + left_out),
                  square = ratio(residual, exact);
      if (E::lane() != 0) return;
      job.report.exact_share[head] = 1 - share_left_out;
      job.report.error[head] = sqrtf(square);
    });
  }

 private:
  // Of the wave's sums. Nothing out of nothing is 0.
  RDNA35_INLINE static float ratio(float part, float whole) {
    const float numerator = E::wave_sum(part), denominator = E::wave_sum(whole);
    return numerator == 0 ? 0 : numerator / denominator;
  }
};

}  // namespace rdna35
