// Adds the fit's prediction to the result, in place. An item is one sparse query block.
#pragma once

#include "core/methods/probed/fit.h"
#include "core/stages/routes.h"

namespace rdna35 {

struct RefinementJob {
  Fit fit;
  BlockLayout layout;
  Table<RouteLength> routes;
  Table<uint64_t> probe_rows;  // which are exact by now

  int64_t items() const { return int64_t{fit.heads} * layout.sparse_blocks; }
};

template <class E>
struct Refinement {
  using Engine = E;
  using Job = RefinementJob;
  using Tiles = typename E::template Stream<TileRuns>;
  using Shared = StreamAndStaging<E>;
  static constexpr bool kWaitsForMemory = true;

  // Heads vary fastest, for the reason given in KeyStatistics.
  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const Fit& fit = job.fit;
    const int head = item % fit.heads, block = item / fit.heads;
    const int left_out = E::uniform_load(&job.routes(head, block)->left_out);
    const uint64_t probes = E::uniform_load(job.probe_rows(0, block));
    const auto tokens = E::tokens([&](int row) {
      const int token = job.layout.token(block, row);
      return probes >> row & 1 ? kNoToken : token;
    });
    if (left_out == 0) return;
    Tiles tiles(shared.ring, {fit.all(head)});
    const Fit::Inputs inputs = fit.inputs(head);
    auto features = features_of<E>(fit, head, inputs, tokens, tiles, shared.staging);
    const auto weights = E::weights([&](int r, int e) { return features.at(r, e); });

    for (int slice = 0; slice < fit.slices; ++slice) {
      const float unit = E::uniform_load(fit.units(head, slice));
      Fragment<E, kSlice> sum{};
      E::add_weighted(sum, weights, tiles.next(), [&] { tiles.refill(); });
      limit_rows<E>(sum, kLargestResidual);
      auto result = E::widen(E::load_queries(shared.staging, inputs[slice], tokens));
      for_elements<E, kSlice>([&](int r, int e) {
        result.at(r, e) = in_range<E>(result.at(r, e) + unit * sum.at(r, e));
      });
      E::store(shared.staging, inputs.result.from_channel(slice * kSlice), tokens, result);
    }
  }
};

}  // namespace rdna35
