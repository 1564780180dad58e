// What the result lacks at each probe. A wave takes one probe.
#pragma once

#include "core/methods/probed/probe_set.h"

namespace rdna35 {

struct ProbeResiduals {
  struct Squares {
    float residual, exact;
  };

  ProbeResiduals() = default;
  ProbeResiduals(Arena& arena, const Call& call, const ProbeSet& probes)
      : squares(arena, probes.heads, call.slices(), probes.count) {}

  Table<Squares> squares;  // [query head][slice][probe]
  Table<float> values;     // [query head][slice][probe, channel]; reserved if wanted
};

struct ResidualsJob {
  ProbeSet probes;
  Output out;
  ProbeResiduals residuals;
  DenseHeads skipped = {};

  int64_t items() const { return int64_t{probes.heads} * probes.count / kMaxWaves; }
};

template <class E>
struct Residuals {
  using Engine = E;
  using Job = ResidualsJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    const int runs = job.probes.count / kMaxWaves;
    if (job.skipped.has(item / runs)) return;
    for_waves<E>(item % runs, job.probes.count, [&](int probe) { find(job, item / runs, probe); });
  }

 private:
  RDNA35_INLINE static void find(const Job& job, int head, int probe) {
    const auto& [probes, out, residuals, skipped] = job;
    const int token = *probes.tokens(head, probe);
    const ExactResult<E> result(probes, head, probe);
    const Bits16* const row = rows_of(out, head)[larger(token, 0)];
    for (int slice = 0; slice < residuals.squares.rows; ++slice) {
      float exact[kSlice / E::kLanes], got[kSlice / E::kLanes];
      const auto channel = [&](int i) { return slice * kSlice + i * E::kLanes + E::lane(); };
      RDNA35_UNROLL
      for (int i = 0; i < kSlice / E::kLanes; ++i) {
        const int inside = smaller<int>(channel(i), out.dim - 1);
        got[i] = E::widen(row[inside]);
        exact[i] = result[inside];
      }
      ProbeResiduals::Squares squares{};
      RDNA35_UNROLL
      for (int i = 0; i < kSlice / E::kLanes; ++i) {
        const bool exists = token != kNoToken && channel(i) < out.dim;
        const float residual = exists ? exact[i] - got[i] : 0;
        if (residuals.values)
          residuals.values(head, slice)[probe * kSlice + channel(i) % kSlice] = residual;
        squares.residual += residual * residual;
        squares.exact += exists ? exact[i] * exact[i] : 0;
      }
      squares = {E::wave_sum(squares.residual), E::wave_sum(squares.exact)};
      if (E::lane() == 0) residuals.squares(head, slice)[probe] = squares;
    }
  }
};

}  // namespace rdna35
