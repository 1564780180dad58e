// The probes' exact results are known, so they replace the approximate ones. A wave takes one
// probe.
#pragma once

#include "core/methods/probed/probe_set.h"

namespace rdna35 {

struct SubstitutionJob {
  ProbeSet probes;
  Output out;
  DenseHeads skipped;

  int64_t items() const { return int64_t{probes.heads} * kFitProbes / kMaxWaves; }
};

template <class E>
struct Substitution {
  using Engine = E;
  using Job = SubstitutionJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    constexpr int kRuns = kFitProbes / kMaxWaves;
    const int head = item / kRuns;
    if (job.skipped.has(head)) return;
    for_waves<E>(item % kRuns, kFitProbes, [&](int probe) {
      const int token = *job.probes.tokens(head, probe);
      const ExactResult<E> exact(job.probes, head, probe);
      if (token == kNoToken) return;
      Bits16* const row = rows_of(job.out, head)[token];
      for (int channel = 2 * E::lane(); channel < job.out.dim; channel += 2 * E::kLanes) {
        const float even = exact[channel], odd = exact[channel + 1];
        row[channel] = E::narrow(even);
        row[channel + 1] = E::narrow(odd);
      }
    });
  }
};

}  // namespace rdna35
