// The 16x16x16 WMMA product and its register layouts, from CK Tile.
//
// Lane l holds row l % 16 of each operand, and column l % 16 of the result.
//   gfx11: both half-waves hold all 16 elements of their row, and must agree.
//   gfx12: half-wave h holds elements 8h to 8h + 7.
#pragma once

// The pinned CK Tile lists the gfx11 targets one by one, and its list ends before gfx1153.
#if defined(__GFX11__) && !defined(__gfx11__)
#define __gfx11__
#endif

// From clang 23 these builtins take only vectors of short, and the pinned CK Tile passes others.
#define RDNA35_SHORTS(x) \
  __builtin_bit_cast(short __attribute__((ext_vector_type(sizeof(x) / 2))), x)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a, b, c) \
  __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(RDNA35_SHORTS(a), RDNA35_SHORTS(b), c)
#define __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a, b, c) \
  __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(RDNA35_SHORTS(a), RDNA35_SHORTS(b), c)

#include <hip/hip_runtime.h>

#include <ck_tile/ops/gemm/warp/warp_wmma_gemm.hpp>
#include <type_traits>

#include "hip/lanes.h"

namespace rdna35::rdna {

template <DType Type>
class Wmma {
  using WarpGemm =
      std::conditional_t<Type == DType::kBFloat16, ck_tile::WarpGemmWmma_f32_16x16x16_bf16_bf16<>,
                         ck_tile::WarpGemmWmma_f32_16x16x16_f16_f16<>>;
  using Attribute = typename WarpGemm::WarpGemmAttribute;
  using Layout = typename Attribute::Impl;
  static_assert(Layout::kM == 16 && Layout::kN == 16 && Layout::kK == 16 && Layout::kCMLane == 2);

 public:
  static constexpr int kSide = 16;
  static constexpr bool kDuplicatesOperands = Layout::kRepeat == 2;

  using Accumulator = typename Attribute::CVecType;
  using Operand = uint32_t __attribute__((ext_vector_type(Attribute::kKPerThread / 2)));

  // The row of the result that half-wave `half` holds in element `i`.
  RDNA35_INLINE static constexpr unsigned result_row(unsigned half, unsigned i) {
    constexpr unsigned kRun = Layout::kCM1PerLane;
    return (i / kRun * Layout::kCMLane + half) * kRun + i % kRun;
  }

  // result += a b^T
  RDNA35_INLINE static void multiply_add(Accumulator& result, Operand a, Operand b) {
    Attribute{}(result, __builtin_bit_cast(typename Attribute::AVecType, a),
                __builtin_bit_cast(typename Attribute::BVecType, b));
    settle(result);
  }
};

// The same product on pairs of bytes. CK Tile has it only for signed ones.
template <class Operand, bool Signed>
struct ByteWmma {
  using Accumulator = int __attribute__((ext_vector_type(8)));

  RDNA35_INLINE static void multiply_add(Accumulator& result, Operand a, Operand b) {
#ifdef __gfx11__
#define RDNA35_BYTE_WMMA __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32
#else
#define RDNA35_BYTE_WMMA __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12
#endif
    using Half = int __attribute__((ext_vector_type(sizeof(Operand) / 8)));
    result = RDNA35_BYTE_WMMA(Signed, Half(a.lo), Signed, Half(b.lo), result, false);
    result = RDNA35_BYTE_WMMA(Signed, Half(a.hi), Signed, Half(b.hi), result, false);
#undef RDNA35_BYTE_WMMA
    settle(result);
  }
};

}  // namespace rdna35::rdna
