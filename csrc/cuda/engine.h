// The Hopper engine: one warpgroup a workgroup. Four neighbouring lanes share two rows.
#pragma once

#include "cuda/byte_products.h"
#include "cuda/tile_stream.h"
#include "cuda/wgmma.h"
// After the CUDA runtime's header.
#include "core/engine.h"
#include "core/gpu_workgroup.h"

namespace rdna35::hopper {

inline constexpr uint32_t kAllLanes = ~0u;

struct Lanes {
  RDNA35_INLINE static uint32_t ballot(bool bit) { return __ballot_sync(kAllLanes, bit); }
  template <int Mask>
  RDNA35_INLINE static float exchange(float x) {
    return __shfl_xor_sync(kAllLanes, x, Mask);
  }
};

template <DType Type, int Width>
struct Engine : GpuWorkgroup<Lanes>, ByteProducts<Engine<Type, Width>> {
  static constexpr DType kType = Type;
  static constexpr int kWidth = Width, kRows = 2, kColumnSplit = 4;
  static constexpr int kTileAlignment = kSwizzlePeriod, kStagingTiles = 1;
  static constexpr bool kAsyncGathers = true;
  // Two large kernels side by side cost more in the instruction cache than they save in memory.
  static constexpr bool kMixesKernels = false;
  static constexpr bool kMultipliesBytes = true;

  template <int Columns>
  using Fragment = Sums<Columns>;
  template <int Columns>
  struct Operands {
    uint32_t steps[Columns / kDepth][4];
  };
  using Queries = Operands<Width>;
  using Weights = Operands<kTileRows>;

  template <class Source>
  using Stream = TileStream<Width, Source>;

  RDNA35_INLINE static int wave() { return threadIdx.x / kLanes; }
  RDNA35_INLINE static int row(int r) { return wave() * kWaveRows + 8 * r + lane() / 4; }
  RDNA35_INLINE static int first_column() { return threadIdx.x % 4 * 2; }
  RDNA35_INLINE static constexpr int column_offset(int e) { return e / 2 * 8 + e % 2; }
  template <class Visit>
  RDNA35_INLINE static void each_row(int r, float value, Visit visit) {
    visit(row(r), value);
  }
  template <class ValueOf>
  RDNA35_INLINE static float row_values(int r, ValueOf value_of) {
    return value_of(row(r));
  }

  RDNA35_INLINE static float row_sum(float x) {
    x += __shfl_xor_sync(kAllLanes, x, 1);
    return x + __shfl_xor_sync(kAllLanes, x, 2);
  }
  RDNA35_INLINE static float row_max(float x) {
    x = max(x, __shfl_xor_sync(kAllLanes, x, 1));
    return max(x, __shfl_xor_sync(kAllLanes, x, 2));
  }
  RDNA35_INLINE static int wave_sum(int x) { return __reduce_add_sync(kAllLanes, x); }
  RDNA35_INLINE static float wave_sum(float x) {
    RDNA35_UNROLL
    for (int mask = 1; mask < kLanes; mask *= 2) x += __shfl_xor_sync(kAllLanes, x, mask);
    return x;
  }

  RDNA35_INLINE static float wave_max(float x) {
    return __uint_as_float(__reduce_max_sync(kAllLanes, float_bits(x)));
  }

  using Broadcast = PlainBroadcast<float>;
  RDNA35_INLINE static void settle(float&) {}
  RDNA35_INLINE static float exp2(float x) { return approximate_exp2(x); }
  RDNA35_INLINE static float log2(float x) { return __log2f(x); }
  RDNA35_INLINE static float rsqrt(float x) { return rsqrtf(x); }
  RDNA35_INLINE static int lowest_bit(uint32_t bits) { return __ffs(bits) - 1; }
  RDNA35_INLINE static Bits16 narrow(float x) { return narrow_pair<Type>(x, 0); }
  RDNA35_INLINE static float widen(Bits16 bits) { return hopper::widen<Type>(bits); }
  template <class T>
  RDNA35_INLINE static T uniform_load(const T* from) {
    if constexpr (sizeof(T) % sizeof(float4) == 0) {
      float4 words[sizeof(T) / sizeof(float4)];
      RDNA35_UNROLL
      for (int i = 0; i < sizeof(T) / sizeof(float4); ++i) {
        words[i] = __ldg(reinterpret_cast<const float4*>(from) + i);
      }
      T value;
      memcpy(&value, words, sizeof value);
      return value;
    } else {
      return __ldg(from);
    }
  }

  // Each lane holds one of the next 32. Loading one word ahead would not do: ptxas moves it to a
  // uniform register at once, and waits for it there.
  class WordReader {
   public:
    RDNA35_INLINE WordReader(const uint32_t* words, int count) : words_(words), count_(count) {}
    RDNA35_INLINE uint32_t next() {
      if (__builtin_expect(taken_ % kLanes == 0, 0)) {
        held_ = __ldg(words_ + smaller(taken_ + lane(), count_ - 1));
      }
      return __shfl_sync(kAllLanes, held_, taken_++);
    }

   private:
    const uint32_t* words_;
    unsigned count_, taken_ = 0;
    uint32_t held_ = 0;
  };

  RDNA35_INLINE static int key_index(int key, int channel, int width = Width) {
    return TileLayout::of_width(width).index(key, channel);
  }
  RDNA35_INLINE static int value_index(int key, int channel) { return key_index(key, channel); }

  RDNA35_INLINE static bool has_token(Tokens tokens, int r) {
    return __shfl_sync(kAllLanes, tokens.token, row(r) % kWaveRows) >= 0;
  }

  RDNA35_INLINE static void prefetch(InputRows rows, Tokens tokens) {
    const int channel = lane() / kWaveRows * kSlice;
    if (tokens.token >= 0 && channel < rows.dim) prefetch_line(rows[tokens.token] + channel);
  }

  template <int Channels>
  RDNA35_INLINE static void gather_keys(Bits16* tile, InputRows rows, Tokens tokens) {
    for_chunks<Channels>(rows, tokens, [&](int index, const Bits16* chunk, bool exists) {
      copy_chunk_async(tile + index, chunk, exists);
    });
  }
  template <int Channels>
  RDNA35_INLINE static void gather_values(Bits16* tile, InputRows rows, Tokens tokens) {
    gather_keys<Channels>(tile, rows, tokens);
  }
  RDNA35_INLINE static void await_gathers() {
    await_chunks();
    fence_async_proxy();
    sync();
  }

  // Each warp touches only its own rows of `staging`, here and in store().
  RDNA35_INLINE static Queries load_queries(Bits16* staging, InputRows rows, Tokens tokens) {
    gather_keys<Width>(staging, rows, tokens);
    await_chunks();
    __syncwarp();
    const Queries queries = queries_in(staging);
    fence_async_proxy();
    __syncwarp();  // before another call overwrites the rows
    return queries;
  }

  RDNA35_INLINE static Queries queries_in(const Bits16* tile) {
    Queries queries;
    RDNA35_UNROLL
    for (int step = 0; step < Width / kDepth; ++step) {
      load_matrices(queries.steps[step], tile + operand_index(step));
    }
    return queries;
  }

  RDNA35_INLINE static Fragment<Width> widen(const Queries& queries) {
    Fragment<Width> result;
    RDNA35_UNROLL
    for (int i = 0; i < Width / 2; ++i) {
      result.elements[i] = widen(queries.steps[i / 8][i / 2 % 4] >> i % 2 * 16);
    }
    return result;
  }

  RDNA35_INLINE static void store(Bits16* staging, OutputRows rows, Tokens tokens,
                                  Fragment<Width>& result) {
    const auto rounded = weights<Width>([&](int r, int e) { return result.at(r, e); });
    RDNA35_UNROLL
    for (int step = 0; step < Width / kDepth; ++step) {
      store_matrices(staging + operand_index(step), rounded.steps[step]);
    }
    __syncwarp();
    for_chunks<Width>(rows, tokens, [&](int index, Bits16* chunk, bool exists) {
      const uint4 words = *reinterpret_cast<const uint4*>(staging + index);
      if (exists) __stwb(reinterpret_cast<uint4*>(chunk), words);
    });
    __syncwarp();  // before another call overwrites the rows
  }

  template <int Columns = kTileRows, class ElementAt>
  RDNA35_INLINE static Operands<Columns> weights(ElementAt element) {
    Operands<Columns> operands;
    RDNA35_UNROLL
    for (int i = 0; i < Columns / 4; ++i) {
      const float low = element(i % 2, i / 2 * 2);
      operands.steps[i / 4][i % 4] = narrow_pair<Type>(low, element(i % 2, i / 2 * 2 + 1));
    }
    return operands;
  }

  template <class Meanwhile = Idle>
  RDNA35_INLINE static Fragment<kTileRows> scores(const Queries& queries, const Bits16* keys,
                                                  Meanwhile meanwhile = {}, Extent = {}) {
    const uint64_t tile = TileLayout::of_width(Width).descriptor(keys);
    Fragment<kTileRows> result;
    begin_products();
    RDNA35_UNROLL
    for (int step = 0; step < Width / kDepth; ++step) {
      wgmma<Type, kTileRows, false>(result.elements, queries.steps[step],
                                    tile + key_index(0, step * kDepth) / kChunk, step > 0);
    }
    finish_products(result.elements, meanwhile);
    if constexpr (Width == kTileRows) {
      RDNA35_UNROLL
      for (const auto& step : queries.steps) keep_alive(step);
    }
    return result;
  }

  template <int Columns, class Meanwhile = Idle>
  RDNA35_INLINE static void add_weighted(Fragment<Columns>& sum, const Weights& weights,
                                         const Bits16* values, Meanwhile meanwhile = {},
                                         Extent = {}) {
    const uint64_t tile = TileLayout::of_width(Width).descriptor(values);
    pin(sum.elements);
    begin_products();
    RDNA35_UNROLL
    for (int step = 0; step < kTileRows / kDepth; ++step) {
      add_columns<Columns>(sum.elements, weights.steps[step],
                           tile + value_index(step * kDepth, 0) / kChunk);
    }
    finish_products(sum.elements, meanwhile);
  }

  RDNA35_INLINE static int owned_band(int) { return wave(); }
  RDNA35_INLINE static int owned_column(int slot) { return 2 * lane() + slot; }
  RDNA35_INLINE static void add_to_columns(Fragment<kTileRows>& scores, const float (&owned)[2]) {
    RDNA35_UNROLL
    for (int e = 0; e < kTileRows / kColumnSplit; ++e) {
      const int owner = (first_column() + column_offset(e)) / 2;
      const float value = __shfl_sync(kAllLanes, owned[e % 2], owner);
      scores.at(0, e) += value;
      scores.at(1, e) += value;
    }
  }
  RDNA35_INLINE static void sum_columns(Fragment<kTileRows>& terms, float (&owned)[2]) {
    float pairs[kTileRows / kColumnSplit];
    RDNA35_UNROLL
    for (int e = 0; e < kTileRows / kColumnSplit; ++e) pairs[e] = terms.at(0, e) + terms.at(1, e);
    fold<16>(pairs, owned);
  }

  RDNA35_INLINE static Fragment<kTileRows> transposed_keys(const Bits16* slice) {
    const int key = lane() / 16 * 8 + lane() % 8, channel = wave() * kWaveRows + (lane() & 8);
    Fragment<kTileRows> result;
    RDNA35_UNROLL
    for (int step = 0; step < kTileRows / kDepth; ++step) {
      uint32_t pairs[4];
      load_matrices_transposed(pairs,
                               slice + key_index(key, channel) + key_index(step * kDepth, 0));
      RDNA35_UNROLL
      for (int i = 0; i < 8; ++i) {
        result.elements[8 * step + i] = widen(pairs[i / 2] >> i % 2 * 16);
      }
    }
    return result;
  }
  RDNA35_INLINE static Fragment<kTileRows> transposed_values(const Bits16* slice) {
    return transposed_keys(slice);
  }

 private:
  // Where this lane points for ldmatrix and stmatrix.
  RDNA35_INLINE static int operand_index(int step) {
    return key_index(token_row(), step * kDepth + lane() / 16 * kChunk);
  }

  // Eight lanes go along a row, 128 bytes at a time; the warp takes its 16 rows four at a time.
  template <int Channels, class Element, class Visit>
  RDNA35_INLINE static void for_chunks(Rows<Element> rows, Tokens tokens, Visit visit) {
    const int channel = lane() % 8 * kChunk;
    const int corner = key_index(wave() * kWaveRows + lane() / 8, channel);
    int token[kWaveRows / 4];
    RDNA35_UNROLL
    for (int i = 0; i < kWaveRows / 4; ++i)
      token[i] = __shfl_sync(kAllLanes, tokens.token, 4 * i + lane() / 8);
    // As integers, an address takes two instructions.
    const uintptr_t start = reinterpret_cast<uintptr_t>(rows.data + channel);
    const uintptr_t stride = rows.stride * sizeof(Bits16);
    RDNA35_UNROLL
    for (int first = 0; first < kWaveRows; first += 4) {
      const int index = (corner ^ key_index(first % 8, 0)) + key_index(first / 8 * 8, 0);
      const auto chunk = reinterpret_cast<Element*>(start + unsigned(token[first / 4]) * stride);
      RDNA35_UNROLL
      for (int slice = 0; slice < Channels; slice += kSlice) {
        if (Channels % kSlice == 0 || slice + channel < Channels) {
          visit(index + slice * kTileRows, chunk + slice,
                token[first / 4] >= 0 && slice + channel < rows.dim);
        }
      }
    }
  }

  template <int Columns>
  RDNA35_INLINE static void add_columns(float* sum, const uint32_t (&weights)[4], uint64_t tile) {
    constexpr int kFirst = Columns >= 64 ? 64 : Columns >= 32 ? 32 : 16;
    wgmma<Type, kFirst, true>(sum, weights, tile, true);
    if constexpr (Columns > kFirst) {
      add_columns<Columns - kFirst>(sum + kFirst / 2, weights, tile + kFirst * kTileRows / kChunk);
    }
  }
};

static_assert(IsEngine<Engine<DType::kBFloat16, kSlice>>);

}  // namespace rdna35::hopper
