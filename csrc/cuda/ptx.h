// One function for each sm_90 instruction that CUDA C++ does not offer.
#pragma once

#include <cuda_runtime.h>

#include "core/portable.h"

namespace rdna35::hopper {

RDNA35_INLINE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

RDNA35_INLINE void await_earlier_launch() { asm volatile("griddepcontrol.wait;" ::: "memory"); }

// Copies 16 bytes, or writes zeros without reading.
RDNA35_INLINE void copy_chunk_async(Bits16* to, const Bits16* from, bool read) {
  asm volatile(
      "{ .reg .pred skip; setp.eq.b32 skip, %2, 0;\n"
      "cp.async.cg.shared.global.L2::256B [%0], [%1], 16, skip; }" ::"r"(shared_address(to)),
      "l"(from), "r"(int{read})
      : "memory");
}
RDNA35_INLINE void await_chunks() { asm volatile("cp.async.wait_all;" ::: "memory"); }

RDNA35_INLINE void prefetch_line(const Bits16* from) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(from));
}

// Orders this thread's shared-memory accesses before those of wgmma and bulk copies.
RDNA35_INLINE void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

RDNA35_INLINE void init_barrier(uint64_t* barrier) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(barrier)) : "memory");
}

// True in one lane. Unlike a test of the lane's number, it tells ptxas that there is only one.
RDNA35_INLINE bool elect_lane() {
  uint32_t elected;
  asm volatile("{ .reg .pred p; elect.sync _|p, -1; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected;
}

// Completes the barrier's phase when the bytes have landed.
RDNA35_INLINE void copy_bulk_async(Bits16* to, const Bits16* from, int bytes, uint64_t* barrier) {
  asm volatile(
      "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%3], %2;\n"
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(shared_address(to)),
      "l"(from), "r"(bytes), "r"(shared_address(barrier))
      : "memory");
}

RDNA35_INLINE void await_barrier(uint64_t* barrier, uint32_t parity) {
  asm volatile(
      "{ .reg .pred done;\n"
      "retry: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
      "@!done bra retry; }" ::"r"(shared_address(barrier)),
      "r"(parity)
      : "memory");
}

// Four 8x8 matrices, whose rows lanes 0-7, 8-15, 16-23 and 24-31 point at.
RDNA35_INLINE void load_matrices(uint32_t (&to)[4], const Bits16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}
RDNA35_INLINE void load_matrices_transposed(uint32_t (&to)[4], const Bits16* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(shared_address(row))
               : "memory");
}
RDNA35_INLINE void store_matrices(Bits16* row, const uint32_t (&from)[4]) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
      "r"(from[0]), "r"(from[1]), "r"(from[2]), "r"(from[3])
      : "memory");
}

RDNA35_INLINE float approximate_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

template <DType Type>
RDNA35_INLINE uint32_t narrow_pair(float low, float high) {
  uint32_t pair;
  if constexpr (Type == DType::kFloat16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

// ptxas joins each pair of conversions with their packing.
template <bool Signed>
RDNA35_INLINE uint32_t prepend_bytes(float low, float high, uint32_t upper) {
  uint32_t word;
  const int first = __float2int_rn(low), second = __float2int_rn(high);
  if constexpr (Signed) {
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %3;"
        : "=r"(word)
        : "r"(second), "r"(first), "r"(upper));
  } else {
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;"
        : "=r"(word)
        : "r"(second), "r"(first), "r"(upper));
  }
  return word;
}

template <DType Type>
RDNA35_INLINE float widen(Bits16 bits) {
  float value = __uint_as_float(uint32_t{bits} << 16);
  if constexpr (Type == DType::kFloat16) asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

}  // namespace rdna35::hopper
