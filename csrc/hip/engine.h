// The RDNA engine. Lanes l and l + 16 of wave w share row 16w + l, and split its columns: the
// first has 0 to 7 of every 16, and the second 8 to 15.
#pragma once

#include "ck_tile/tile_products.h"
#include "core/engine.h"
#include "core/gpu_workgroup.h"
#include "hip/tile_stream.h"

namespace rdna35::rdna {

template <DType Type, int Width>
struct Engine : GpuWorkgroup<Lanes>, TileProducts<Type> {
  using Products = TileProducts<Type>;
  template <int Columns>
  using Fragment = typename Products::template Fragment<Columns>;

  static constexpr DType kType = Type;
  static constexpr int kWidth = Width, kRows = 1, kColumnSplit = 2;
  static constexpr int kTileAlignment = kAlignment, kStagingTiles = 0;
  static constexpr bool kAsyncGathers = false, kMixesKernels = true;
  static constexpr bool kMultipliesBytes = true;
  static constexpr int kRun = kColumnSplit * kChunk;

  // Past 128 channels, whole queries and a whole prefetched tile no longer fit in 256 registers.
  using Queries = typename Products::template Operands<Width, (Width > 128)>;
  using Weights = typename Products::template Operands<kTileRows, true>;

  static constexpr int kPrefetchRegisters = Width <= 160 ? 40 : Width <= 192 ? 24 : 8;
  template <class Source>
  using Stream = TileStream<Width, kThreads, kPrefetchRegisters, Source>;

  RDNA35_INLINE static int wave() { return wave_index(); }
  RDNA35_INLINE static int row(int) { return token_row(); }
  RDNA35_INLINE static int first_column() { return half_wave() * kChunk; }
  RDNA35_INLINE static constexpr int column_offset(int e) { return e / kChunk * kRun + e % kChunk; }
  template <class Visit>
  RDNA35_INLINE static void each_row(int r, float value, Visit visit) {
    visit(row(r), value);
  }
  template <class ValueOf>
  RDNA35_INLINE static float row_values(int r, ValueOf value_of) {
    return value_of(row(r));
  }

  RDNA35_INLINE static float row_sum(float x) { return x + from_other_half(x); }
  RDNA35_INLINE static float row_max(float x) { return max(x, from_other_half(x)); }
  template <class T>
  RDNA35_INLINE static T wave_sum(T x) {
    return across_wave(x, [](T a, T b) { return a + b; });
  }
  RDNA35_INLINE static float wave_max(float x) { return across_wave(x, max); }

  using Broadcast = rdna::Broadcast;
  RDNA35_INLINE static void settle(float& x) { rdna::settle(x); }
  RDNA35_INLINE static float exp2(float x) { return __builtin_amdgcn_exp2f(x); }
  RDNA35_INLINE static float log2(float x) { return __builtin_amdgcn_logf(x); }
  RDNA35_INLINE static float rsqrt(float x) { return __builtin_amdgcn_rsqf(x); }
  RDNA35_INLINE static int lowest_bit(uint32_t bits) { return __builtin_ctz(bits); }
  RDNA35_INLINE static Bits16 narrow(float x) { return narrow_pair<Type>(x, 0); }
  RDNA35_INLINE static float widen(Bits16 bits) { return rdna::widen<Type>(bits); }

  // The constant address space makes this a scalar load, which costs no vector register.
  template <class T>
  RDNA35_INLINE static T uniform_load(const T* from) {
    using Bits = uint32_t __attribute__((ext_vector_type(sizeof(T) / 4), aligned(alignof(T))));
    return __builtin_bit_cast(
        T, Bits(*reinterpret_cast<const __attribute__((address_space(4))) Bits*>(uintptr_t(from))));
  }

  // Loading a word early hides its latency.
  class WordReader {
   public:
    RDNA35_INLINE WordReader(const uint32_t* words, int count) : next_(words), left_(count) {
      if (count > 0) upcoming_ = uniform_load(next_);
    }
    RDNA35_INLINE uint32_t next() {
      const uint32_t word = upcoming_;
      if (--left_ > 0) upcoming_ = uniform_load(++next_);
      return word;
    }

   private:
    const uint32_t* next_;
    int left_;
    uint32_t upcoming_ = 0;
  };

  RDNA35_INLINE static void prefetch(InputRows, Tokens) {}  // RDNA has no such instruction
  RDNA35_INLINE static bool has_token(Tokens tokens, int) { return tokens.token >= 0; }

  template <int Channels>
  RDNA35_INLINE static void gather_keys(Bits16* tile, InputRows rows, Tokens tokens) {
    Bits16* const mine = tile + Products::key_index(row(0), first_column());
    read_row<Channels>(rows, tokens, [&](int run, Words chunk) {
      store_words(mine + Products::key_index(0, run * kRun), chunk);
    });
  }

  template <int Channels>
  RDNA35_INLINE static void gather_values(Bits16* tile, InputRows rows, Tokens tokens) {
    Bits16* const mine = tile + Products::value_index(row(0), first_column());
    read_row<Channels>(rows, tokens, [&](int run, Words chunk) {
      RDNA35_UNROLL
      for (int i = 0; i < kChunk; ++i) {
        mine[Products::value_index(0, run * kRun + i)] = chunk[i / 2] >> i % 2 * 16;
      }
    });
  }

  RDNA35_INLINE static void await_gathers() { sync(); }

  RDNA35_INLINE static Queries load_queries(Bits16* /*staging*/, InputRows rows, Tokens tokens) {
    Queries queries;
    read_row<Width>(rows, tokens, [&](int run, Words chunk) { queries.set(run, chunk); });
    return queries;
  }

  RDNA35_INLINE static Fragment<Width> widen(const Queries& queries) {
    Fragment<Width> result;
    RDNA35_UNROLL
    for (int e = 0; e < Width / kColumnSplit; ++e) {
      result.elements[e] = widen(queries.half(e / kChunk)[e % kChunk / 2] >> e % 2 * 16);
    }
    return result;
  }

  RDNA35_INLINE static void store(Bits16* /*staging*/, OutputRows rows, Tokens tokens,
                                  const Fragment<Width>& result) {
    if (tokens.token < 0) return;
    Bits16* const mine = rows[tokens.token] + first_column();
    RDNA35_UNROLL
    for (int run = 0; run < Width / kRun; ++run) {
      if (run * kRun + first_column() < rows.dim) {
        store_words(mine + run * kRun,
                    narrow_run(run, [&](int, int e) { return result.elements[e]; }));
      }
    }
  }

  template <class ElementAt>
  RDNA35_INLINE static Weights weights(ElementAt element) {
    Weights weights;
    RDNA35_UNROLL
    for (int run = 0; run < kTileRows / kRun; ++run) weights.set(run, narrow_run(run, element));
    return weights;
  }

  // Lane i of a half-wave owns the columns of its elements 2i and 2i + 1.
  RDNA35_INLINE static int owned_band(int) { return wave(); }
  RDNA35_INLINE static int owned_column(int slot) {
    return first_column() + column_offset(lane() % 16 * 2) + slot;
  }
  template <int Lane = 0>
  RDNA35_INLINE static void add_to_columns(Fragment<kTileRows>& scores, const float (&owned)[2]) {
    scores.elements[2 * Lane] += from_lane<Lane>(owned[0]);
    scores.elements[2 * Lane + 1] += from_lane<Lane>(owned[1]);
    if constexpr (Lane < 15) add_to_columns<Lane + 1>(scores, owned);
  }
  RDNA35_INLINE static void sum_columns(const Fragment<kTileRows>& terms, float (&owned)[2]) {
    fold<8>(terms.elements, owned);
    settle(owned[0]);
    settle(owned[1]);
  }

  RDNA35_INLINE static Fragment<kTileRows> transposed_keys(const Bits16* slice) {
    return transposed(slice,
                      [](int key, int channel) { return Products::key_index(key, channel); });
  }
  RDNA35_INLINE static Fragment<kTileRows> transposed_values(const Bits16* slice) {
    return transposed(slice, Products::value_index);
  }

 private:
  // Loads come eight at a time: enough to cover their latency, few enough to stay in registers.
  template <int Channels, class Use>
  RDNA35_INLINE static void read_row(InputRows rows, Tokens tokens, Use use) {
    constexpr int kRuns = Channels / kRun, kBatch = 8;
    const Bits16* const mine = rows[tokens.token] + first_column();
    const int channels = tokens.token < 0 ? 0 : rows.dim - first_column();
    RDNA35_UNROLL
    for (int first = 0; first < kRuns; first += kBatch) {
      Words chunks[kBatch] = {};
      RDNA35_UNROLL
      for (int i = 0; i < kBatch && first + i < kRuns; ++i) {
        if ((first + i) * kRun < channels) chunks[i] = load_words(mine + (first + i) * kRun);
      }
      RDNA35_UNROLL
      for (int i = 0; i < kBatch && first + i < kRuns; ++i) use(first + i, chunks[i]);
    }
  }

  template <class ElementAt>
  RDNA35_INLINE static Words narrow_run(int run, ElementAt element) {
    Words chunk;
    RDNA35_UNROLL
    for (int i = 0; i < 4; ++i) {
      const float low = element(0, run * kChunk + 2 * i);
      chunk[i] = narrow_pair<Type>(low, element(0, run * kChunk + 2 * i + 1));
    }
    return chunk;
  }

  // Both indices are sums of a term for each bit of the key, so offsets are constants.
  template <class Index>
  RDNA35_INLINE static Fragment<kTileRows> transposed(const Bits16* slice, Index index) {
    const Bits16* const mine = slice + index(first_column(), row(0));
    Fragment<kTileRows> result;
    RDNA35_UNROLL
    for (int e = 0; e < kTileRows / kColumnSplit; ++e) {
      result.elements[e] = widen(mine[index(column_offset(e), 0)]);
    }
    return result;
  }
};

static_assert(IsEngine<Engine<DType::kBFloat16, kSlice>>);

}  // namespace rdna35::rdna
