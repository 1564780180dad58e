// The one pass that reads k and v as the caller laid them out. It packs them into tiles, and finds
// their means and covariances. An item takes one slice of the channels, in a chunk of key blocks.
#pragma once

#include "core/stages/key_rounding.h"
#include "core/stages/packed_keys.h"
#include "core/stages/summary.h"
#include "core/tile/channel_means.h"

namespace rdna35 {

// With no summary it only packs. A method reserves the other results if it reads them.
struct KeyStatisticsJob {
  KeyStatisticsJob() = default;
  KeyStatisticsJob(const Call& call, const PackedKeys& packed, const Summary& summary = {},
                   const Covariances& covariances = {})
      : keys(call.keys),
        values(call.values),
        heads(call.heads.keys),
        slices(call.slices()),
        log2_scale(call.scale.log2),
        chunks(covariances.slices ? covariances.chunks : Chunks::of_length(keys.layout.blocks, 1)),
        packed(packed),
        summary(summary),
        covariances(covariances) {}
  int64_t items() const { return int64_t{heads} * chunks.count * slices; }

  Blocks keys = {};
  Input values;
  int heads = 0, slices = 0;
  float log2_scale = 0;
  Chunks chunks;
  int together = 1;  // so many chunks of a head are neighbours among the items
  PackedKeys packed;
  Summary summary;
  Covariances covariances;
  KeyMeans means;
  Table<float> value_means;  // [key head][sparse block][width]
  Table<float> log_lengths;  // [key head][0][block], log(n_j) / scale
  RoundedKeys rounded;
  bool measures_values = false;
};

// Only if it MayRound does it look at job.rounded.
template <class E, bool MayRound = false>
struct KeyStatistics {
  static constexpr bool kRounding = MayRound && kRounds<E>;
  // Rounding takes whole keys. Unless gathers run ahead, those may as well bypass shared memory.
  static constexpr bool kStagesWholeKeys = kRounding && E::kAsyncGathers;

  using Engine = E;
  using Job = KeyStatisticsJob;
  using Real = typename E::Real;
  using Tokens = typename E::Tokens;
  using Square = Fragment<E, kSlice>;  // rows are channels here
  struct Stage {
    alignas(E::kTileAlignment) Bits16 keys[(kStagesWholeKeys ? kSlices<E> : 1) * kSliceSize];
    Bits16 values[kSlices<E> * kSliceSize];
    uint64_t present;
  };
  struct Shared {
    Stage stages[1 + E::kAsyncGathers];
    typename KeyRounding<E>::Shared rounding;
  };

  // Heads vary before blocks do. In [B, T, H, D] memory, items that run together then read whole
  // tokens, instead of crowding onto the few memory channels that hold one head.
  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const unsigned part = item / kSlices<E>, index = part / job.together;
    const int chunk = index / job.heads * job.together + part % job.together;
    const Slice slice{int(index % job.heads), item % kSlices<E>};
    Sums total{};
    const int first = chunk * job.chunks.blocks;
    const int end = smaller(first + job.chunks.blocks, job.keys.layout.blocks);
    TokenWalk<E> walk(job.keys, slice.head, first);
    KeyRounding<E> rounding(job.rounded, slice.head, shared.rounding);
    if constexpr (kRounding) {
      Stage& stage = shared.stages[~first & E::kAsyncGathers];
      if (job.rounded)
        rounding.find_centre(job.keys, stage.values, stage.present, chunk + slice.index == 0);
    }
    // Where gathers run in the background, they run one block ahead.
    for (int next = first; next < end + E::kAsyncGathers; ++next) {
      const int block = next - E::kAsyncGathers;
      const auto tokens = walk.next();
      if (next < end) gather(job, slice, next, tokens, shared.stages[next & E::kAsyncGathers]);
      if (!E::kAsyncGathers) E::await_gathers();
      if (block >= first) {
        const Stage& stage = shared.stages[block & E::kAsyncGathers];
        pack(job, slice, block, stage);
        if (block < job.summary.blocks)
          summarise_block(job, slice, block, tokens, stage, rounding, total);
      }
      E::await_gathers();
    }
    if (job.summary.blocks == 0) return;
    if (job.covariances.slices) store_partial(job.covariances, slice, chunk, total);
    if (chunk == job.chunks.count - 1) pad_means(job.summary, slice);
  }

 private:
  // Centred keys are halved, so that they fit the input's type.
  static constexpr float kShrink = 0.5f;

  struct Slice {
    int head, index;
    RDNA35_INLINE int first() const { return index * kSlice; }
    RDNA35_INLINE int staged() const {
      return kStagesWholeKeys ? index * kSliceSize : 0;
    }  // its keys' place
    RDNA35_INLINE int channels() const { return smaller(E::kWidth - first(), kSlice); }
  };
  struct Sums {
    Square covariance[kSlices<E>];
    float bound;
    Real value_squares;
    int keys;
  };

  // The slices of a block take turns.
  RDNA35_INLINE static bool rounds_keys(const Job& job, Slice slice, int block) {
    return block < job.rounded.steps.rows && block % kSlices<E> == slice.index;
  }

  // `tokens` are those gathered last.
  RDNA35_INLINE static typename E::Queries whole_keys(const Job& job, Slice slice,
                                                      const Tokens& tokens, const Stage& stage) {
    if constexpr (kStagesWholeKeys) {
      return E::queries_in(stage.keys);
    } else {
      static_assert(!kRounding || E::kStagingTiles == 0);
      return E::load_queries(nullptr, job.keys.rows(slice.head), tokens);
    }
  }

  RDNA35_INLINE static void gather(const Job& job, Slice slice, int block, const Tokens& tokens,
                                   Stage& stage) {
    const InputRows k = job.keys.rows(slice.head);
    const InputRows v = rows_of(job.values, slice.head);
    if (kStagesWholeKeys && rounds_keys(job, slice, block)) {
      E::template gather_keys<E::kWidth>(stage.keys, k, tokens);
    } else {
      E::template gather_keys<kSlice>(stage.keys + slice.staged(), k.from_channel(slice.first()),
                                      tokens);
    }
    E::template gather_values<kSlices<E> * kSlice>(stage.values, v, tokens);
    E::mark_present(tokens, &stage.present);
  }

  RDNA35_INLINE static void pack(const Job& job, Slice slice, int block, const Stage& stage) {
    if (!kRounding || !job.rounded.in_place || block >= job.rounded.steps.rows) {
      pack_slice<E>(job.packed, slice.head, block, slice.index, slice.channels(),
                    stage.keys + slice.staged(), stage.values + slice.index * kSliceSize);
    }
    if (slice.index == 0 && E::thread() == 0)
      *job.packed.present(slice.head, block) = stage.present;
  }

  RDNA35_INLINE static void store_means(const Job& job, Slice slice, int block, int length,
                                        const ChannelMeans<E>& key, const ChannelMeans<E>& value) {
    Bits16* const keys = job.summary.mean_keys(slice.head, block / kTileRows);
    Bits16* const values = job.summary.mean_values(slice.head, block / kTileRows);
    key.for_channels(slice.index, [&](int channel, float mean) {
      keys[E::key_index(block % kTileRows, channel)] = E::narrow(mean);
    });
    value.for_channels(slice.index, [&](int channel, float mean) {
      values[E::value_index(block % kTileRows, channel)] = E::narrow(mean);
    });
    if (job.log_lengths && slice.index == 0 && E::thread() == 0) {
      job.log_lengths(slice.head)[block] = E::log2(length) / job.log2_scale;
    }
  }

  // The last tile's unused rows get no weight, but must not hold NaN.
  RDNA35_INLINE static void pad_means(const Summary& summary, Slice slice) {
    const int last = summary.mean_tiles - 1, used = summary.blocks - last * kTileRows;
    Bits16* const keys = summary.mean_keys(slice.head, last);
    Bits16* const values = summary.mean_values(slice.head, last);
    for (int i = used * kSlice + E::thread(); i < kSliceSize; i += E::kThreads) {
      const int row = i / kSlice, channel = slice.first() + i % kSlice;
      if (channel < E::kWidth) {
        keys[E::key_index(row, channel)] = values[E::value_index(row, channel)] = 0;
      }
    }
  }

  RDNA35_INLINE static void summarise_block(const Job& job, Slice slice, int block,
                                            const Tokens& tokens, const Stage& stage,
                                            KeyRounding<E>& rounding, Sums& total) {
    Square values = E::transposed_values(stage.values + slice.index * kSliceSize);
    const ChannelMeans<E> value_means(values, stage.present);
    const bool sparse = block < job.keys.layout.sparse_blocks;
    if (job.measures_values && sparse) total.value_squares += value_means.squares_about(values);
    if constexpr (kRounding) {
      if (job.rounded && sparse) rounding.round_values(block, slice.index, values);
      if (rounds_keys(job, slice, block))
        rounding.round_keys(block, whole_keys(job, slice, tokens, stage));
    }
    Square keys = E::transposed_keys(stage.keys + slice.staged());
    const ChannelMeans<E> key_means(keys, stage.present);
    store_means(job, slice, block, E::popcount(stage.present), key_means, value_means);
    if (!sparse) return;
    if (job.means) {
      key_means.for_channels(slice.index, [&](int channel, float mean) {
        *job.means.at(slice.head, block, channel) = mean;
      });
    }
    if (job.value_means) {
      value_means.for_channels(slice.index, [&](int channel, float mean) {
        job.value_means(slice.head, block)[channel] = mean;
      });
    }
    if (!job.covariances.slices) return;

    // An absent key centres to -mean, but meets a zero value.
    const auto centred = E::weights(
        [&](int r, int e) { return keys.at(r, e) * kShrink - key_means.rows[r] * kShrink; });
    Real squares[E::kRows] = {};
    RDNA35_UNROLL
    for (int columns = 0; columns < kSlices<E>; ++columns) {
      Square covariance{};
      E::add_weighted(covariance, centred, stage.values + columns * kSliceSize);
      for_elements<E, kSlice>([&](int r, int e) {
        squares[r] += covariance.at(r, e) * covariance.at(r, e);
        total.covariance[columns].at(r, e) += covariance.at(r, e);
      });
    }
    for (int r = 1; r < E::kRows; ++r) squares[0] += squares[r];
    const float square = wave_total<E>(squares[0]) / (kShrink * kShrink);
    total.bound += sqrtf(square);
    total.keys += E::popcount(stage.present);
    if (E::lane() == 0) {
      job.covariances.squares(slice.head, slice.index * E::kWaves + E::wave())[block] = square;
    }
  }

  RDNA35_INLINE static void store_partial(const Covariances& covariances, Slice slice, int chunk,
                                          Sums& total) {
    ChunkTotals& totals = *covariances.totals(slice.head, chunk);
    const float value_squares = wave_total<E>(total.value_squares);
    if (E::lane() == 0) {
      totals.bounds[slice.index * E::kWaves + E::wave()] = total.bound;
      totals.value_squares[slice.index * E::kWaves + E::wave()] = value_squares;
    }
    if (slice.index == 0 && E::thread() == 0) totals.keys = total.keys;
    float* const partial = covariances.partials(slice.head, chunk) + slice.first();

    RDNA35_UNROLL
    for (int columns = 0; columns < kSlices<E>; ++columns) {
      for_elements<E, kSlice>([&](int r, int e) {
        const int column = columns * kSlice + column_of<E>(e);
        E::each_row(r, total.covariance[columns].at(r, e), [&](int row, float value) {
          if (columns * kSlice + E::column_offset(e) < E::kWidth && row < slice.channels()) {
            partial[column * E::kWidth + row] = value / kShrink;
          }
        });
      });
    }
  }
};

}  // namespace rdna35
