// Centres and scales the fit's landmarks. An item is one input of one head.
#pragma once

#include "core/methods/probed/fit.h"
#include "core/tile/channel_means.h"

namespace rdna35 {

struct LandmarksJob {
  Fit fit;

  int64_t items() const { return int64_t{fit.heads} * fit.input_count; }
};

template <class E>
struct Landmarks {
  using Engine = E;
  using Job = LandmarksJob;
  struct Shared {
    alignas(E::kTileAlignment) Bits16 tile[kSliceSize];
    float means[kSlice], squares[kMaxWaves];
    uint64_t present;
  };

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const Fit& fit = job.fit;
    const int inputs = fit.input_count, head = item / inputs, input = item % inputs;
    if (fit.dense.has(head)) return;
    const InputRows rows = fit.inputs(head)[input];
    const auto tokens = E::tokens([&](int row) { return *fit.probe_tokens(head, row); });
    E::template gather_keys<kSlice>(shared.tile, rows, tokens);
    E::mark_present(tokens, &shared.present);
    E::await_gathers();

    auto values = E::transposed_keys(shared.tile);
    const ChannelMeans<E> means(values, shared.present);
    means.for_channels(0, [&](int channel, float mean) { shared.means[channel] = mean; });
    const float part = wave_total<E>(means.squares_about(values));
    if (E::lane() == 0) shared.squares[E::wave()] = part;
    E::sync();
    float squares = 0;
    for (int wave = 0; wave < E::kWaves; ++wave) squares += shared.squares[wave];

    // A landmark's feature for itself is then 1 on average, and 1/4 more gives the fit an
    // intercept.
    const float variance =
        squares / (larger(E::popcount(shared.present), 1) * smaller(rows.dim, kSlice));
    const float inverse = variance > 1e-30f ? 1 / sqrtf(variance) : 0;
    const float scale = inverse / (inputs / fit.slices * fit.out.dim), intercept = 0.25f / inputs;
    if (E::thread() == 0) *fit.scales(head, input) = scale;
    for (int landmark = E::thread(); landmark < kLandmarks; landmark += E::kThreads) {
      const bool exists = shared.present >> landmark & 1;
      const float of_mean =
          store(shared, landmark, exists ? inverse : 0, fit.landmarks(head, input));
      fit.offsets(head, input)[landmark] = exists ? intercept - of_mean * scale : 0;
    }
  }

 private:
  // Returns the stored landmark's product with the mean.
  RDNA35_INLINE static float store(const Shared& shared, int landmark, float factor, Bits16* tile) {
    float product = 0;
    for (int first = 0; first < kSlice; first += kChunk) {
      const int index = E::key_index(landmark, first);
      Chunk chunk{};
      RDNA35_UNROLL
      for (int i = 0; i < kChunk; ++i) {
        const float mean = shared.means[first + i];
        const Bits16 value = E::narrow((E::widen(shared.tile[index + i]) - mean) * factor);
        chunk.words[i / 2] |= uint32_t{value} << i % 2 * 16;
        product += E::widen(value) * mean;
      }
      *reinterpret_cast<Chunk*>(tile + index) = chunk;
    }
    return product;
  }
};

}  // namespace rdna35
