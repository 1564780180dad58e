// The CPU engine. A workgroup is one thread; a Real is a vector with one row in each lane.
#pragma once

#include <type_traits>

#include "cpu/products.h"

namespace rdna35::cpu {

template <class Isa, DType Type>
using ProductsFor = Products<Isa, std::conditional_t<Isa::kHasBf16 && Type == DType::kBFloat16,
                                                     Bf16Pairs<Isa>, WidePairs<Isa, Type>>>;

template <class Isa, DType Type, int Width>
struct Engine : ProductsFor<Isa, Type> {
  using P = ProductsFor<Isa, Type>;
  using Real = typename Isa::Real;
  using Bits = typename Isa::Bits;
  using P::kPanel, P::kRows, P::kSize;
  template <int Columns>
  using Fragment = typename P::template Fragment<Columns>;
  using Queries = typename P::template Operands<Width>;
  using Weights = typename P::template Operands<kTileRows>;

  static constexpr DType kType = Type;
  static constexpr int kWidth = Width, kColumnSplit = 1;
  static constexpr int kLanes = 1, kWaves = 1, kThreads = 1, kOwnedColumns = kBands * kTileRows;
  static constexpr int kTileAlignment = 64, kStagingTiles = 0;
  static constexpr bool kAsyncGathers = false, kMixesKernels = true;
  static constexpr bool kMultipliesBytes = false;

  // Packed tiles are used where they lie.
  template <class Source>
  class Stream {
   public:
    struct Shared {};
    Stream(Shared&, Source source) : source_(source) {}
    Bits16* spare() const { return nullptr; }
    const Bits16* next() { return source_.next(); }
    void refill() {}
    void restart(Source source) { source_ = source; }

   private:
    Source source_;
  };

  static int thread() { return 0; }
  static int lane() { return 0; }
  static int wave() { return 0; }
  static void sync() {}
  static void await_gathers() {}

  template <class T>
  static T wave_sum(T x) {
    return x;
  }
  template <class T>
  static T uniform_load(const T* from) {
    return *from;
  }
  struct WordReader {
    const uint32_t* words;
    int count, taken = 0;
    uint32_t next() { return words[smaller(taken++, count - 1)]; }
  };
  static void atomic_add(uint32_t* to, uint32_t x) { __atomic_fetch_add(to, x, __ATOMIC_RELAXED); }
  static void atomic_max(uint32_t* to, uint32_t x) {
    uint32_t seen = 0;
    while (seen < x &&
           !__atomic_compare_exchange_n(to, &seen, x, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {
    }
  }
  template <class Test>
  static uint64_t mask_of(Test test) {
    uint64_t mask = 0;
    for (int i = 0; i < 64; ++i) mask |= uint64_t{test(i)} << i;
    return mask;
  }

  static typename Isa::Int row(int r) {
    typename Isa::Int rows;
    for (int i = 0; i < kSize; ++i) rows[i] = r * kSize + i;
    return rows;
  }
  static int first_column() { return 0; }
  static int column_offset(int e) { return e; }
  template <class Visit>
  static void each_row(int r, Real values, Visit visit) {
    for (int i = 0; i < kSize; ++i) visit(r * kSize + i, values[i]);
  }
  template <class ValueOf>
  static Real row_values(int r, ValueOf value_of) {
    Real values;
    for (int i = 0; i < kSize; ++i) values[i] = value_of(r * kSize + i);
    return values;
  }
  static float of_row(Real x, int row) { return x[row % kSize]; }
  static Real row_sum(Real x) { return x; }
  static Real row_max(Real x) { return x; }
  static bool any(bool condition) { return condition; }
  static bool any(typename Isa::Int condition) {
    int found = 0;
    for (int i = 0; i < kSize; ++i) found |= condition[i];
    return found;
  }

  static Real max(Real a, Real b) { return larger(a, b); }
  static Real min(Real a, Real b) { return smaller(a, b); }

  using Broadcast = PlainBroadcast<Real>;
  static void settle(Real&) {}
  using P::exp2;
  static float exp2(float x) { return exp2f(x); }
  static float log2(float x) { return log2f(x); }
  static Real log2(Real x) {
    return row_values(0, [&](int i) { return log2f(x[i]); });
  }
  static Real rsqrt(Real x) {
    return 1.0f / row_values(0, [&](int i) { return sqrtf(x[i]); });
  }
  static uint32_t float_bits(float x) { return __builtin_bit_cast(uint32_t, x); }
  static float from_bits(uint32_t bits) { return __builtin_bit_cast(float, bits); }
  static int popcount(uint64_t bits) { return __builtin_popcountll(bits); }
  static int lowest_bit(uint32_t bits) { return __builtin_ctz(bits); }
  static Bits16 narrow(float x) { return P::template narrow<Type>(P::splat(x))[0]; }
  static float widen(Bits16 bits) { return P::template widen<Type>(Bits{} + bits)[0]; }

  struct Tokens {
    int of_row[kTileRows];
  };
  template <class TokenOf>
  static Tokens tokens(TokenOf token_of) {
    Tokens tokens;
    for (int row = 0; row < kTileRows; ++row) tokens.of_row[row] = token_of(row);
    return tokens;
  }
  static typename Isa::Int has_token(const Tokens& tokens, int r) {
    return P::template load<typename Isa::Int>(tokens.of_row + r * kSize) >= 0;
  }
  static void mark_present(const Tokens& tokens, uint64_t* mask) {
    *mask = mask_of([&](int row) { return tokens.of_row[row] >= 0; });
  }

  static void prefetch(InputRows, const Tokens&) {}

  template <int Channels>
  static void gather_keys(Bits16* tile, InputRows rows, const Tokens& tokens) {
    for (int row = 0; row < kTileRows; ++row) {
      for (int channel = 0; channel < Channels; channel += kChunk) {
        write(tile + P::key_index(row, channel), read(rows, tokens.of_row[row], channel));
      }
    }
  }

  template <int Channels>
  static void gather_values(Bits16* tile, InputRows rows, const Tokens& tokens) {
    for (int row = 0; row < kTileRows; row += 2) {
      for (int channel = 0; channel < Channels; channel += kChunk) {
        const Halves even = read(rows, tokens.of_row[row], channel);
        const Halves odd = read(rows, tokens.of_row[row + 1], channel);
        Bits16* const to = tile + P::value_index(row, channel);
        write(to, __builtin_shufflevector(even, odd, 0, 8, 1, 9, 2, 10, 3, 11));
        write(to + kChunk, __builtin_shufflevector(even, odd, 4, 12, 5, 13, 6, 14, 7, 15));
      }
    }
  }

  static Queries load_queries(Bits16* /*staging*/, InputRows rows, const Tokens& tokens) {
    Transposed words;
    for (int row = 0; row < kQueryRows; row += 4) {
      for (int channel = 0; channel < Width; channel += kChunk) {
        Words square[4];
        for (int i = 0; i < 4; ++i) square[i] = Words(read(rows, tokens.of_row[row + i], channel));
        transpose(square);
        for (int i = 0; i < 4; ++i) write(&words[channel / 2 + i][row], square[i]);
      }
    }
    Queries queries;
    for (int pair = 0; pair < Width / 2; ++pair) {
      for (int r = 0; r < kRows; ++r) {
        queries.pairs[pair][r] = P::pair(P::template load<Bits>(&words[pair][r * kSize]));
      }
    }
    return queries;
  }

  static Fragment<Width> widen(const Queries& queries) {
    Fragment<Width> result;
    for (int pair = 0; pair < Width / 2; ++pair) {
      for (int r = 0; r < kRows; ++r) {
        P::split(queries.pairs[pair][r], result.at(r, 2 * pair), result.at(r, 2 * pair + 1));
      }
    }
    return result;
  }

  static void store(Bits16* /*staging*/, OutputRows rows, const Tokens& tokens,
                    Fragment<Width>& result) {
    Transposed words;
    for (int pair = 0; pair < Width / 2; ++pair) {
      for (int r = 0; r < kRows; ++r) {
        write(&words[pair][r * kSize], P::template narrow<Type>(result.at(r, 2 * pair)) |
                                           P::template narrow<Type>(result.at(r, 2 * pair + 1))
                                               << 16);
      }
    }
    for (int row = 0; row < kQueryRows; row += 4) {
      for (int channel = 0; channel < smaller(rows.dim, Width); channel += kChunk) {
        Words square[4];
        for (int i = 0; i < 4; ++i)
          square[i] = P::template load<Words>(&words[channel / 2 + i][row]);
        transpose(square);
        for (int i = 0; i < 4; ++i) {
          if (const int token = tokens.of_row[row + i]; token >= 0) {
            write(rows[token] + channel, square[i]);
          }
        }
      }
    }
  }

  template <class ElementAt>
  RDNA35_INLINE static Weights weights(ElementAt element) {
    Weights weights;
    for (int pair = 0; pair < kTileRows / 2; ++pair) {
      for (int r = 0; r < kRows; ++r) {
        const Real even = element(r, 2 * pair);
        weights.pairs[pair][r] = P::pair(even, element(r, 2 * pair + 1));
      }
    }
    return weights;
  }

  static int owned_band(int slot) { return slot / kTileRows; }
  static int owned_column(int slot) { return slot % kTileRows; }
  static void add_to_columns(Fragment<kTileRows>& scores, const float* owned) {
    for (int e = 0; e < kTileRows; ++e) {
      for (int r = 0; r < kRows; ++r)
        scores.at(r, e) += owned[r * kSize / kBandRows * kTileRows + e];
    }
  }
  static void sum_columns(Fragment<kTileRows>& terms, float* owned) {
    constexpr int kBandVectors = kBandRows / kSize;
    for (int slot = 0; slot < kOwnedColumns; ++slot) {
      Real sum{};
      for (int r = 0; r < kBandVectors; ++r)
        sum += terms.at(owned_band(slot) * kBandVectors + r, owned_column(slot));
      owned[slot] = P::lane_sum(sum);
    }
  }

  static Fragment<kTileRows> transposed_keys(const Bits16* slice) {
    Fragment<kTileRows> result;
    for (int key = 0; key < kTileRows; ++key) {
      for (int r = 0; r < kRows; ++r) {
        const Bits bits = Isa::load_halves(slice + P::key_index(key, r * kSize));
        result.at(r, key) = P::template widen<Type>(bits);
      }
    }
    return result;
  }

  static Fragment<kTileRows> transposed_values(const Bits16* slice) {
    Fragment<kTileRows> result;
    for (int key = 0; key < kTileRows; key += 2) {
      for (int r = 0; r < kRows; ++r) {
        const Bits pairs = P::template load<Bits>(slice + P::value_index(key, r * kSize));
        result.at(r, key) = P::template widen<Type>(pairs);
        result.at(r, key + 1) = P::template widen<Type>(pairs >> 16);
      }
    }
    return result;
  }

 private:
  // A Chunk, as numbers and as pairs of them.
  using Halves = Bits16 __attribute__((vector_size(kAlignment)));
  using Words = uint32_t __attribute__((vector_size(kAlignment)));
  using Transposed = uint32_t[Width / 2][kQueryRows];

  static Halves read(InputRows rows, int token, int channel) {
    if (token < 0 || channel >= rows.dim) return Halves{};
    return P::template load<Halves>(rows[token] + channel);
  }
  template <class Vector>
  static void write(void* to, Vector vector) {
    __builtin_memcpy(to, &vector, sizeof vector);
  }
  RDNA35_INLINE static void transpose(Words (&square)[4]) {
    for (int round = 0; round < 2; ++round) {
      const Words a = square[0], b = square[1], c = square[2], d = square[3];
      square[0] = __builtin_shufflevector(a, c, 0, 4, 1, 5);
      square[1] = __builtin_shufflevector(a, c, 2, 6, 3, 7);
      square[2] = __builtin_shufflevector(b, d, 0, 4, 1, 5);
      square[3] = __builtin_shufflevector(b, d, 2, 6, 3, 7);
    }
  }
};

}  // namespace rdna35::cpu
