// Warpgroup products: 64 rows from registers times a tile in shared memory.
//
// Lane l of warp w holds, as result element 4i + 2r + b, row 16w + 8r + l / 4 and column
// 8i + 2 (l % 4) + b. Rounding eight such elements in pairs gives an operand 16 columns deep.
#pragma once

#include "cuda/ptx.h"

namespace rdna35::hopper {

inline constexpr int kDepth = 16;  // of one wgmma

template <int Columns, class Element = float>
struct Sums {
  Element elements[Columns / 2];
  RDNA35_INLINE Element& at(int r, int e) { return elements[e / 2 * 4 + 2 * r + e % 2]; }
};

// A tile is panels of 64 rows x kPanel channels, each swizzled as wgmma expects.
struct TileLayout {
  int panel;

  static constexpr __host__ __device__ TileLayout of_width(int width) {
    return {width % 64 == 0 ? 64 : width % 32 == 0 ? 32 : 16};
  }

  RDNA35_INLINE constexpr int index(unsigned row, unsigned channel) const {
    const unsigned swizzle = row * panel / 64 % (panel / kChunk) * kChunk;
    return (channel / panel * kTileRows + row) * panel + (channel % panel ^ swizzle);
  }

  // The same strides serve K, summed along its rows, and V, summed down its columns.
  RDNA35_INLINE uint64_t descriptor(const Bits16* tile) const {
    const uint64_t swizzle_mode = panel == 64 ? 1 : panel == 32 ? 2 : 3;
    const uint64_t next_panel = kTileRows * panel / kChunk, next_8_rows = 8 * panel / kChunk;
    return shared_address(tile) / kAlignment | next_panel << 16 | next_8_rows << 32 |
           swizzle_mode << 62;
  }
};

#define RDNA35_SUMS(as, i)                                                                    \
  as(sum[i]), as(sum[i + 1]), as(sum[i + 2]), as(sum[i + 3]), as(sum[i + 4]), as(sum[i + 5]), \
      as(sum[i + 6]), as(sum[i + 7])
#define RDNA35_SUMS_64(as) \
  RDNA35_SUMS(as, 0), RDNA35_SUMS(as, 8), RDNA35_SUMS(as, 16), RDNA35_SUMS(as, 24)
#define RDNA35_FIRST_32                                                                        \
  "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,%23,%24," \
  "%25,%26,%27,%28,%29,%30,%31"
#define RDNA35_WGMMA_AS(type, columns, sums, a, b, accumulate, transpose, ...)                     \
  asm volatile("{ .reg .pred p; setp.ne.b32 p, " accumulate                                        \
               ", 0;\n"                                                                            \
               "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." type "." type " {" sums     \
               "}, {" a "}, " b ", p, 1, 1, " transpose "; }"                                      \
               : __VA_ARGS__                                                                       \
               : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "l"(tile), "r"(int{add}), \
                 "n"(int{Transposed}))
#define RDNA35_WGMMA(...)                  \
  if constexpr (Type == DType::kFloat16) { \
    RDNA35_WGMMA_AS("f16", __VA_ARGS__);   \
  } else {                                 \
    RDNA35_WGMMA_AS("bf16", __VA_ARGS__);  \
  }

// Starts sum = rows x tile, or adds that to it.
template <DType Type, int Columns, bool Transposed>
RDNA35_INLINE void wgmma(float* sum, const uint32_t (&rows)[4], uint64_t tile, bool add) {
  if constexpr (Columns == 64) {
    RDNA35_WGMMA(64, RDNA35_FIRST_32, "%32,%33,%34,%35", "%36", "%37", "%38", RDNA35_SUMS_64("+f"))
  } else if constexpr (Columns == 32) {
    RDNA35_WGMMA(32, "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15", "%16,%17,%18,%19",
                 "%20", "%21", "%22", RDNA35_SUMS("+f", 0), RDNA35_SUMS("+f", 8))
  } else {
    static_assert(Columns == 16);
    RDNA35_WGMMA(16, "%0,%1,%2,%3,%4,%5,%6,%7", "%8,%9,%10,%11", "%12", "%13", "%14",
                 RDNA35_SUMS("+f", 0))
  }
}

#define RDNA35_BYTE_WGMMA(type)                                                        \
  asm volatile(                                                                        \
      "{ .reg .pred p; setp.ne.b32 p, %37, 0;\n"                                       \
      "wgmma.mma_async.sync.aligned.m64n64k32.s32." type "." type " {" RDNA35_FIRST_32 \
      "}, {%32,%33,%34,%35}, %36, p; }"                                                \
      : RDNA35_SUMS_64("+r")                                                           \
      : "r"(rows[0]), "r"(rows[1]), "r"(rows[2]), "r"(rows[3]), "l"(tile), "r"(int{add}))

// The same for bytes, 64 columns wide and twice as deep.
template <bool Signed>
RDNA35_INLINE void byte_wgmma(int* sum, const uint32_t (&rows)[4], uint64_t tile, bool add) {
  if constexpr (Signed) {
    RDNA35_BYTE_WGMMA("s8");
  } else {
    RDNA35_BYTE_WGMMA("u8");
  }
}

#undef RDNA35_BYTE_WGMMA
#undef RDNA35_WGMMA
#undef RDNA35_WGMMA_AS
#undef RDNA35_FIRST_32
#undef RDNA35_SUMS_64
#undef RDNA35_SUMS

// Keeps the compiler from moving arithmetic on these registers across a wgmma boundary.
template <int Count>
RDNA35_INLINE void pin(float (&registers)[Count]) {
  RDNA35_UNROLL
  for (int i = 0; i < Count; ++i) asm volatile("" : "+f"(registers[i])::"memory");
}

template <int Count>
RDNA35_INLINE void pin(int (&registers)[Count]) {
  RDNA35_UNROLL
  for (int i = 0; i < Count; ++i) asm volatile("" : "+r"(registers[i])::"memory");
}

// ptxas 13.0 gives away the registers of rows that a loop reuses, if only wgmma reads them and the
// loop's other product has the same shape. A store that never runs keeps them alive.
RDNA35_INLINE void keep_alive(const uint32_t (&rows)[4]) {
  asm volatile(
      "{ .reg .pred never; .reg .u32 y; mov.u32 y, %%tid.y; setp.ne.u32 never, y, 0;\n"
      "@never st.shared.v4.b32 [y], {%0, %1, %2, %3}; }" ::"r"(rows[0]),
      "r"(rows[1]), "r"(rows[2]), "r"(rows[3]));
}

RDNA35_INLINE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

template <class Sum, int Count, class Meanwhile>
RDNA35_INLINE void finish_products(Sum (&sum)[Count], Meanwhile meanwhile) {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  meanwhile();
  asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
  pin(sum);
}

}  // namespace rdna35::hopper
