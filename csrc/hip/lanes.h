// Lane exchange and number conversion on a wave of 32.
#pragma once

#include <hip/hip_runtime.h>

#include "core/portable.h"

namespace rdna35::rdna {

using Words = uint32_t __attribute__((ext_vector_type(4)));  // a Chunk in registers

RDNA35_INLINE Words load_words(const Bits16* from) { return *reinterpret_cast<const Words*>(from); }
RDNA35_INLINE void store_words(Bits16* to, Words words) { *reinterpret_cast<Words*>(to) = words; }

RDNA35_INLINE int wave_index() { return __builtin_amdgcn_readfirstlane(threadIdx.x / 32); }
RDNA35_INLINE unsigned half_wave() { return threadIdx.x / 16 % 2; }

// Has the value computed here. Left alone, clang sinks even cross-lane instructions to their use,
// into branches that only some lanes take.
template <class T>
RDNA35_INLINE void settle(T& value) {
  asm volatile("" : "+v"(value));
}

// Two instructions issue at once only if they read different banks of registers. So a number that
// both need is held twice, in neighbouring registers.
class Broadcast {
 public:
  Broadcast() = default;
  RDNA35_INLINE explicit Broadcast(float x) : copies_(x) { settle(copies_); }
  RDNA35_INLINE float operator[](int e) const { return copies_[e % 2]; }

 private:
  using Pair = float __attribute__((ext_vector_type(2)));
  Pair copies_;
};

// What lane l ^ 16 holds.
template <class T>
RDNA35_INLINE T from_other_half(T value) {
  auto bits = __builtin_bit_cast(uint32_t, value);
  bits = __builtin_amdgcn_permlanex16(bits, bits, 0x76543210, 0xfedcba98, true, false);
  settle(bits);
  return __builtin_bit_cast(T, bits);
}

template <int Control, class T>
RDNA35_INLINE T within_half_wave(T value) {
  const auto bits = __builtin_bit_cast(int, value);
  return __builtin_bit_cast(T, __builtin_amdgcn_mov_dpp(bits, Control, 0xf, 0xf, true));
}

// What lane l ^ Mask holds.
template <int Mask, class T>
RDNA35_INLINE T from_neighbour(T value) {
  constexpr int kRowXorMask = 0x160;
  return within_half_wave<kRowXorMask | Mask>(value);
}

// What that lane of this half-wave holds.
template <int Lane, class T>
RDNA35_INLINE T from_lane(T value) {
  constexpr int kRowShare = 0x150;
  return within_half_wave<kRowShare | Lane>(value);
}

// Combines what all lanes hold.
template <class T, class Combine>
RDNA35_INLINE T across_wave(T x, Combine combine) {
  x = combine(x, from_neighbour<1>(x));
  x = combine(x, from_neighbour<2>(x));
  x = combine(x, from_neighbour<4>(x));
  x = combine(x, from_neighbour<8>(x));
  x = combine(x, from_other_half(x));
  return __builtin_bit_cast(T, __builtin_amdgcn_readfirstlane(__builtin_bit_cast(int, x)));
}

struct Lanes {
  RDNA35_INLINE static uint32_t ballot(bool bit) { return __builtin_amdgcn_ballot_w32(bit); }
  template <int Mask>
  RDNA35_INLINE static float exchange(float x) {
    return from_neighbour<Mask>(x);
  }
};

template <DType Type>
RDNA35_INLINE float widen(Bits16 bits) {
  if constexpr (Type == DType::kFloat16) return __builtin_bit_cast(_Float16, bits);
  return __builtin_bit_cast(float, uint32_t{bits} << 16);
}

// Rounds to nearest. RDNA has no instruction for bf16; sending ties away from zero takes one add.
template <DType Type>
RDNA35_INLINE uint32_t narrow_pair(float low, float high) {
  if constexpr (Type == DType::kFloat16) {
    using Pair = _Float16 __attribute__((ext_vector_type(2)));
    return __builtin_bit_cast(uint32_t, Pair{_Float16(low), _Float16(high)});
  }
  constexpr uint32_t kHalfUlp = 0x8000, kUpperHalves = 0x07060302;
  return __builtin_amdgcn_perm(__builtin_bit_cast(uint32_t, high) + kHalfUlp,
                               __builtin_bit_cast(uint32_t, low) + kHalfUlp, kUpperHalves);
}

// What narrow_bytes() takes for 1. The instruction's 32,767 in place of 2^15 moves a byte by 0.008.
inline constexpr int kLog2ByteUnit = -15;

RDNA35_INLINE uint32_t narrow_bytes(float a, float b, float c, float d) {
  constexpr uint32_t kLowerBytes = 0x06040200;
  const auto pair = [](float low, float high) {
    return __builtin_bit_cast(uint32_t, __builtin_amdgcn_cvt_pknorm_i16(low, high));
  };
  return __builtin_amdgcn_perm(pair(c, d), pair(a, b), kLowerBytes);
}

}  // namespace rdna35::rdna
