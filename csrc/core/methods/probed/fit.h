// The fit predicts a row's residual from its result and its query, by ridge regression on the
// probes. The first 64 probes are landmarks, and a row's features are its products with them, so
// that there are only 64 unknowns for each channel.
//
// Its kernels go through the channels a slice at a time, and so serve every width.
#pragma once

#include "core/methods/probed/probe_set.h"
#include "core/tile/fragment.h"
#include "core/tile/tile_runs.h"

namespace rdna35 {

inline constexpr int kLandmarks = kTileRows;
// No residual counts for more, and no correction is larger, than this times the probes' mean.
inline constexpr float kLargestResidual = 3;

// An `input` is a slice of the result or, after those, of q. A short head has too few probes to
// learn from q.
struct Fit {
  Fit(Arena& arena, const Call& call, const Output& out, const ProbeSet& probes,
      const DenseHeads& dense)
      : heads(call.heads.queries),
        slices(call.slices()),
        input_count(probes.count == kFitProbes ? 2 * slices : slices),
        out(out),
        queries(call.queries.tensor),
        probe_tokens(probes.tokens),
        dense(dense),
        scales(arena, heads, input_count),
        offsets(arena, heads, input_count, kLandmarks),
        units(arena, heads, slices),
        tiles_(arena, heads, input_count + slices, kSliceSize) {}

  struct Inputs {
    OutputRows result;
    InputRows queries;
    int slices;

    RDNA35_INLINE InputRows operator[](int input) const {
      return input < slices
                 ? InputRows{result.data, result.stride, result.dim}.from_channel(input * kSlice)
                 : queries.from_channel((input - slices) * kSlice);
    }
  };
  RDNA35_INLINE Inputs inputs(int head) const {
    return {rows_of(out, head), rows_of(queries, head), slices};
  }

  // Keys: the landmarks, centred and scaled.
  RDNA35_INLINE Bits16* landmarks(int head, int input) const { return tiles_(head, input); }
  // Values: what each feature adds to a slice, in that slice's unit.
  RDNA35_INLINE Bits16* coefficients(int head, int slice) const {
    return tiles_(head, input_count + slice);
  }
  RDNA35_INLINE TileRun all_landmarks(int head) const {
    return {tiles_(head), input_count, kSliceSize};
  }
  RDNA35_INLINE TileRun all(int head) const { return {tiles_(head), tiles_.rows, kSliceSize}; }

  RDNA35_INLINE int probes() const { return probe_tokens.rows; }

  int heads, slices, input_count;
  Output out;
  Input queries;
  Table<int> probe_tokens;
  DenseHeads dense;
  Table<float> scales;   // [head][input], from a product to its part of a feature
  Table<float> offsets;  // [head][input][landmark], what that part gains
  Table<float> units;    // [head][slice], the mean length of the probes' residuals

 private:
  Table<Bits16> tiles_;
};

// The fit's kernels read and write rows while their stream runs, so its spare tile will not do.
template <class E>
struct StreamAndStaging {
  typename E::template Stream<TileRuns>::Shared ring;
  alignas(E::kTileAlignment) Bits16 staging[E::kStagingTiles ? kSliceSize : 1];
};

// The stream must yield the head's landmarks next.
template <class E, class Tiles>
RDNA35_INLINE Fragment<E, kLandmarks> features_of(const Fit& fit, int head,
                                                  const Fit::Inputs& inputs,
                                                  const typename E::Tokens& tokens, Tiles& tiles,
                                                  Bits16* staging) {
  Fragment<E, kLandmarks> features{};
  Columns<E> offsets{};
  if (fit.input_count > fit.slices) E::prefetch(inputs.queries, tokens);
  for (int input = 0; input < fit.input_count; ++input) {
    const float scale = E::uniform_load(fit.scales(head, input));
    const auto offset =
        columns<E>([&](int, int column) { return fit.offsets(head, input)[column]; });
    const auto rows = E::load_queries(staging, inputs[input], tokens);
    auto products = E::scores(rows, tiles.next(), [&] { tiles.refill(); });
    for_elements<E, kLandmarks>(
        [&](int r, int e) { features.at(r, e) += scale * products.at(r, e); });
    for_columns<E>([&](int slot, int, int) { offsets.owned[slot] += offset.owned[slot]; });
  }
  E::add_to_columns(features, offsets.owned);
  // No landmark's features are longer than this, so only an outlying row loses its leverage.
  limit_rows<E>(features, kLandmarks);
  return features;
}

}  // namespace rdna35
