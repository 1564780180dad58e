// The probes' exact results are known, so they replace the approximate ones. A wave takes one
// probe.
#pragma once

#include "core/methods/probed/residuals.h"

namespace rdna35 {

struct SubstitutionJob {
  ProbeSet probes;
  Output out;
  ProbeResiduals residuals;
  DenseHeads skipped;

  int64_t items() const { return int64_t{probes.heads} * probes.count / kMaxWaves; }
};

template <class E>
struct Substitution {
  using Engine = E;
  using Job = SubstitutionJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    const unsigned runs = job.probes.count / kMaxWaves;
    const int head = item / runs;
    if (job.skipped.has(head)) return;
    for_waves<E>(item % runs, job.probes.count, [&](int probe) {
      const int token = *job.probes.tokens(head, probe);
      if (token == kNoToken) return;
      Bits16* const row = rows_of(job.out, head)[token];
      for (int channel = 2 * E::lane(); channel < job.out.dim; channel += 2 * E::kLanes) {
        const float* const residual =
            job.residuals.values(head, channel / kSlice) + probe * kSlice + channel % kSlice;
        const float even = E::widen(row[channel]) + residual[0],
                    odd = E::widen(row[channel + 1]) + residual[1];
        row[channel] = E::narrow(even);
        row[channel + 1] = E::narrow(odd);
      }
    });
  }
};

}  // namespace rdna35
