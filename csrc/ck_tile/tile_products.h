// Products of a wave's 16 rows with a tile in LDS.
//
// Everything is computed transposed (S^T = K Q^T, O^T = V^T P^T), so that a lane owns one query.
// Tiles store each run of 16 rows in the order in which WMMA deals them out. On either generation
// half-wave h then holds columns 8h to 8h + 7 of every 16, which is also an operand's half.
#pragma once

#include "ck_tile/wmma.h"

namespace rdna35::rdna {

template <DType Type>
class TileProducts {
  using Core = Wmma<Type>;
  using Operand = typename Core::Operand;
  static constexpr int kSide = Core::kSide;

 public:
  static constexpr bool kDuplicatesOperands = Core::kDuplicatesOperands;

  template <int Columns, class Element = float>
  struct Fragment {
    Element elements[Columns / 2];
    RDNA35_INLINE Element& at(int, int e) { return elements[e]; }
  };

  // A wave's rows as operands. Compact ones take half the registers on gfx11, and 12 more vector
  // instructions each time they are used.
  template <int Columns, bool Compact>
  struct Operands {
    std::conditional_t<Compact, Words, Operand> steps[Columns / kSide];

    RDNA35_INLINE void set(int step, Words half) {
      if constexpr (Compact) {
        steps[step] = half;
      } else {
        steps[step] = join_halves(half);
      }
    }
    RDNA35_INLINE Operand get(int step) const {
      if constexpr (Compact) {
        return join_halves(steps[step]);
      } else {
        return steps[step];
      }
    }
    // What set() was given.
    RDNA35_INLINE Words half(int step) const {
      const auto& words = steps[step];
      if constexpr (Compact || !kDuplicatesOperands) {
        return words;
      } else {
        return half_wave() ? words.hi : words.lo;
      }
    }
  };

  // [channel / 8][key][8]: a read is 256 contiguous bytes, so no LDS banks conflict.
  RDNA35_INLINE static int key_index(unsigned key, unsigned channel, int /*width*/ = 0) {
    return (channel / kChunk * kTileRows + dealt(key)) * kChunk + channel % kChunk;
  }
  // [channel / 16][key / 8][channel % 16][8]
  RDNA35_INLINE static int value_index(unsigned key, unsigned channel) {
    return channel / kSide * kSide * kTileRows +
           (key / kChunk * kSide + dealt(channel % kSide)) * kChunk + key % kChunk;
  }

  template <int Width, bool Compact, class Meanwhile = Idle>
  RDNA35_INLINE static Fragment<kTileRows> scores(const Operands<Width, Compact>& queries,
                                                  const Bits16* keys, Meanwhile meanwhile = {},
                                                  Extent extent = {}) {
    meanwhile();
    Fragment<kTileRows> result{};
    multiply<Core, kTileRows * kChunk, kSide * kChunk, kTileRows>(result.elements, queries, keys,
                                                                  extent.rows, extent.keys, Width);
    return result;
  }

  template <int Columns, class Meanwhile = Idle>
  RDNA35_INLINE static void add_weighted(Fragment<Columns>& sum,
                                         const Operands<kTileRows, true>& weights,
                                         const Bits16* values, Meanwhile meanwhile = {},
                                         Extent extent = {}) {
    meanwhile();
    multiply<Core, kSide * kChunk, kSide * kTileRows, Columns>(sum.elements, weights, values,
                                                               extent.rows, Columns, extent.keys);
  }

  // Two bytes take the place of one 16-bit number, so panels are laid out like a tile of keys. A
  // thread's elements go in their order, which permutes the columns alike on both sides.
  template <int Columns, bool Signed>
  struct Bytes {
    Words halves[Columns / 2 / kSide];
    Operands<Columns / 2, false> operands;
  };

  static constexpr int kLog2ByteUnit = rdna::kLog2ByteUnit;
  template <int Columns, bool Signed, class ElementAt>
  RDNA35_INLINE static void set_row(Bytes<Columns, Signed>& bytes, int /*r*/, ElementAt element) {
    RDNA35_UNROLL
    for (int step = 0; step < Columns / 2 / kSide; ++step) {
      RDNA35_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int e = 16 * step + 4 * i;
        bytes.halves[step][i] =
            narrow_bytes(element(e), element(e + 1), element(e + 2), element(e + 3));
      }
      bytes.operands.set(step, bytes.halves[step]);
    }
  }

  RDNA35_INLINE static float byte_sum(const Bytes<kSlice, false>& bytes, int /*r*/) {
    unsigned sum = 0;
    RDNA35_UNROLL
    for (int i = 0; i < kSlice / 8; ++i) {
      sum = __builtin_amdgcn_udot4(bytes.halves[i / 4][i % 4], 0x01010101, sum, false);
    }
    return sum;
  }

  template <bool Signed>
  RDNA35_INLINE static void store_panel(Bits16* /*staging*/, Bits16* panel,
                                        const Bytes<kSlice, Signed>& bytes) {
    const unsigned row = threadIdx.x / 32 * kSide + threadIdx.x % kSide;
    RDNA35_UNROLL
    for (int step = 0; step < kSlice / 2 / kSide; ++step) {
      store_words(panel + key_index(row, step * kSide + half_wave() * kChunk), bytes.halves[step]);
    }
  }

  // Signed sums start as the bits of kRounder. Subtracting it then converts them, and unlike a
  // conversion, two of those issue at once.
  template <int Columns, bool Signed, class Meanwhile = Idle>
  RDNA35_INLINE static Fragment<kTileRows, int> byte_products(const Bytes<Columns, Signed>& rows,
                                                              const Bits16* panels,
                                                              Meanwhile meanwhile = {}) {
    static_assert(Columns * 127 * 127 < 1 << 22);
    meanwhile();
    Fragment<kTileRows, int> sums;
    RDNA35_UNROLL
    for (int& sum : sums.elements) sum = Signed ? __builtin_bit_cast(int, kRounder) : 0;
    multiply<ByteWmma<Operand, Signed>, kTileRows * kChunk, kSide * kChunk, kTileRows>(
        sums.elements, rows.operands, panels, kQueryRows, kTileRows, Columns / 2);
    return sums;
  }

  RDNA35_INLINE static float from_sum(int sum) { return __builtin_bit_cast(float, sum) - kRounder; }

  // With a constant height, both of its steps issue in pairs.
  class Line {
   public:
    RDNA35_INLINE Line(float origin, float slope, float height)
        : origin_(origin + kRounder), slope_(slope), height_(height) {}
    RDNA35_INLINE float operator()(int sum, int e) const {
      return (__builtin_bit_cast(float, sum) - origin_[e]) * slope_[e] + height_;
    }

   private:
    Broadcast origin_, slope_;
    float height_;
  };

 private:
  static constexpr float kRounder = 0x1.8p23f;  // its lowest bit is worth 1

  RDNA35_INLINE static unsigned dealt(unsigned row) {
    return row / kSide * kSide + Core::result_row(row % kSide / kChunk, row % kChunk);
  }

  RDNA35_INLINE static Operand join_halves(Words mine) {
    if constexpr (kDuplicatesOperands) {
      Operand both;
      RDNA35_UNROLL
      for (int i = 0; i < 4; ++i) {
        const uint32_t theirs = from_other_half(mine[i]);
        both[i] = half_wave() ? theirs : mine[i];
        both[i + 4] = half_wave() ? mine[i] : theirs;
      }
      return both;
    } else {
      return mine;
    }
  }

  template <int ChunkStride>
  RDNA35_INLINE static Operand read_operand(const Bits16* first_row) {
    const Bits16* const row = first_row + threadIdx.x % kSide * kChunk;
    if constexpr (kDuplicatesOperands) {
      return __builtin_shufflevector(load_words(row), load_words(row + ChunkStride), 0, 1, 2, 3, 4,
                                     5, 6, 7);
    } else {
      return load_words(row + half_wave() * ChunkStride);
    }
  }

  // Chunks of the summed index lie ChunkStride apart in the tile, and runs of 16 result columns
  // RunStride apart. The scheduling barriers keep exactly kAhead reads in flight: left alone, the
  // compiler hoists them all and spills.
  template <class Product, int ChunkStride, int RunStride, int Columns, class Sum, int Depth,
            bool Compact>
  RDNA35_INLINE static void multiply(Sum* result, const Operands<Depth, Compact>& rows,
                                     const Bits16* tile, int used_rows, int used_columns,
                                     int used_depth) {
    if (used_rows < kQueryRows && wave_index() * kSide >= used_rows) return;
    constexpr int kRuns = Columns / kSide, kProducts = kRuns * Depth / kSide, kAhead = 2;
    const auto read = [&](int i) {
      return read_operand<ChunkStride>(tile + i / kRuns * 2 * ChunkStride + i % kRuns * RunStride);
    };
    Operand ahead[kAhead], row;
    RDNA35_UNROLL
    for (int i = 0; i < kAhead; ++i) ahead[i] = read(i);
    RDNA35_UNROLL
    for (int i = 0; i < kProducts; ++i) {
      if (i % kRuns == 0 && i / kRuns * kSide >= used_depth) return;
      if (i % kRuns == 0) row = rows.get(i / kRuns);
      Sum* const run = result + i % kRuns * kChunk;
      typename Product::Accumulator sum;
      RDNA35_UNROLL
      for (int e = 0; e < kChunk; ++e) sum[e] = run[e];
      if (i % kRuns * kSide < used_columns) Product::multiply_add(sum, ahead[i % kAhead], row);
      RDNA35_UNROLL
      for (int e = 0; e < kChunk; ++e) run[e] = sum[e];
      if (i + kAhead < kProducts) ahead[i % kAhead] = read(i + kAhead);
      __builtin_amdgcn_sched_barrier(0);
    }
  }
};

}  // namespace rdna35::rdna
