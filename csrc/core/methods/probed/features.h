// The probes' features, as tiles of values. An item is 64 probes.
#pragma once

#include "core/methods/probed/fit.h"

namespace rdna35 {

struct FeaturesJob {
  Fit fit;
  Table<Bits16> features;  // [head][tile][probe, landmark]

  int64_t items() const { return int64_t{fit.heads} * features.rows; }
};

template <class E>
struct Features {
  using Engine = E;
  using Job = FeaturesJob;
  using Tiles = typename E::template Stream<TileRuns>;
  using Shared = StreamAndStaging<E>;

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const Fit& fit = job.fit;
    const int head = item / job.features.rows, tile = item % job.features.rows;
    if (fit.dense.has(head)) return;
    Tiles tiles(shared.ring, {fit.all_landmarks(head)});
    const auto tokens =
        E::tokens([&](int row) { return *fit.probe_tokens(head, tile * kTileRows + row); });
    auto features = features_of<E>(fit, head, fit.inputs(head), tokens, tiles, shared.staging);

    typename E::Real exists[E::kRows];
    for_rows<E>([&](int r) { exists[r] = E::has_token(tokens, r) ? E::splat(1) : E::splat(0); });
    Bits16* const to = job.features(head, tile);
    for_elements<E, kLandmarks>([&](int r, int e) {
      E::each_row(r, features.at(r, e) * exists[r], [&](int row, float value) {
        to[E::value_index(row, column_of<E>(e))] = E::narrow(value);
      });
    });
  }
};

}  // namespace rdna35
