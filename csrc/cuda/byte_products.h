// Products in 8 bits. Two bytes take the place of one 16-bit number, so a panel is laid out like a
// tile of 32 channels.
#pragma once

#include "cuda/wgmma.h"

namespace rdna35::hopper {

// E is the engine, which inherits these.
template <class E>
struct ByteProducts {
  using ByteSums = Sums<kTileRows, int>;

  // A thread's elements go in their order, which permutes the columns alike on both sides.
  template <int Columns, bool Signed>
  struct Bytes {
    uint32_t steps[Columns / (2 * kDepth)][4];
    RDNA35_INLINE uint32_t& word(int r, int i) { return steps[i / 2][i % 2 * 2 + r]; }
  };

  static constexpr int kLog2ByteUnit = 0;
  template <int Columns, bool Signed, class ElementAt>
  RDNA35_INLINE static void set_row(Bytes<Columns, Signed>& bytes, int r, ElementAt element) {
    RDNA35_UNROLL
    for (int i = 0; i < Columns / 16; ++i) {
      const uint32_t upper = prepend_bytes<Signed>(element(4 * i + 2), element(4 * i + 3), 0);
      bytes.word(r, i) = prepend_bytes<Signed>(element(4 * i), element(4 * i + 1), upper);
    }
  }

  RDNA35_INLINE static float byte_sum(Bytes<kSlice, false>& bytes, int r) {
    unsigned sum = 0;
    RDNA35_UNROLL
    for (int i = 0; i < kSlice / 16; ++i) sum = __dp4a(bytes.word(r, i), 0x01010101u, sum);
    return int(sum);
  }

  // Each warp touches only its own rows of `staging`.
  template <bool Signed>
  RDNA35_INLINE static void store_panel(Bits16* staging, Bits16* panel,
                                        const Bytes<kSlice, Signed>& bytes) {
    RDNA35_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      const int channel = step * kDepth + E::lane() / 16 * kChunk;
      store_matrices(staging + layout().index(E::token_row(), channel), bytes.steps[step]);
    }
    __syncwarp();
    RDNA35_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      const int chunk = (E::wave() * kSteps + step) * E::kLanes + E::lane();
      __stwb(reinterpret_cast<uint4*>(panel) + chunk, reinterpret_cast<uint4*>(staging)[chunk]);
    }
    __syncwarp();  // before another call overwrites the rows
  }

  template <int Columns, bool Signed, class Meanwhile = Idle>
  RDNA35_INLINE static ByteSums byte_products(const Bytes<Columns, Signed>& rows,
                                              const Bits16* panels, Meanwhile meanwhile = {}) {
    const uint64_t tile = layout().descriptor(panels);
    ByteSums sums;
    begin_products();
    RDNA35_UNROLL
    for (int step = 0; step < Columns / kSlice * kSteps; ++step) {
      byte_wgmma<Signed>(sums.elements, rows.steps[step],
                         tile + layout().index(0, step * kDepth) / kChunk, step > 0);
    }
    finish_products(sums.elements, meanwhile);
    if constexpr (Signed && Columns == kTileRows) {
      RDNA35_UNROLL
      for (const auto& step : rows.steps) keep_alive(step);
    }
    return sums;
  }

  RDNA35_INLINE static float from_sum(int sum) { return sum; }

  class Line {
   public:
    RDNA35_INLINE Line(float origin, float slope, float height)
        : slope_(slope), offset_(height - origin * slope) {}
    RDNA35_INLINE float operator()(int sum, int /*e*/) const { return sum * slope_ + offset_; }

   private:
    float slope_, offset_;
  };

 private:
  static constexpr int kSteps = kSlice / (2 * kDepth);  // in a panel
  RDNA35_INLINE static constexpr TileLayout layout() { return {kSlice / 2}; }
};

}  // namespace rdna35::hopper
