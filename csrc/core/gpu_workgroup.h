// What the RDNA and Hopper engines have in common: four waves of 32 lanes, each of which owns 16
// of a tile's 64 rows. Include the runtime's header first.
#pragma once

#include "core/portable.h"

namespace rdna35 {

// Lanes supplies ballot(bool), and exchange<Mask>(x): what lane l ^ Mask holds.
template <class Lanes>
struct GpuWorkgroup {
  static constexpr int kLanes = 32, kWaves = kMaxWaves, kThreads = kLanes * kWaves;
  static constexpr int kWaveRows = kQueryRows / kWaves;
  static constexpr int kOwnedColumns = kTileRows / kLanes;
  using Real = float;

  RDNA35_INLINE static int thread() { return threadIdx.x; }
  RDNA35_INLINE static int lane() { return threadIdx.x % kLanes; }
  RDNA35_INLINE static void sync() { __syncthreads(); }
  RDNA35_INLINE static bool any(bool condition) { return Lanes::ballot(condition) != 0; }

  template <class Test>
  RDNA35_INLINE static uint64_t mask_of(Test test) {
    return Lanes::ballot(test(lane())) | uint64_t{Lanes::ballot(test(lane() + kLanes))} << kLanes;
  }

  // Each lane knows the token of one of its wave's rows.
  struct Tokens {
    int token;
  };
  RDNA35_INLINE static int token_row() {
    return threadIdx.x / kLanes * kWaveRows + threadIdx.x % kWaveRows;
  }
  template <class TokenOf>
  RDNA35_INLINE static Tokens tokens(TokenOf token_of) {
    return {token_of(token_row())};
  }
  RDNA35_INLINE static void mark_present(Tokens tokens, uint64_t* shared_mask) {
    const uint16_t rows = Lanes::ballot(tokens.token >= 0);
    if (lane() == 0) reinterpret_cast<uint16_t*>(shared_mask)[threadIdx.x / kLanes] = rows;
  }

  RDNA35_INLINE static void atomic_add(uint32_t* to, uint32_t x) { atomicAdd(to, x); }
  RDNA35_INLINE static void atomic_max(uint32_t* to, uint32_t x) { atomicMax(to, x); }

  RDNA35_INLINE static float of_row(float x, int /*row*/) { return x; }
  RDNA35_INLINE static float splat(float x) { return x; }
  RDNA35_INLINE static float max(float a, float b) { return fmaxf(a, b); }
  RDNA35_INLINE static float min(float a, float b) { return fminf(a, b); }
  RDNA35_INLINE static uint32_t float_bits(float x) { return __float_as_uint(x); }
  RDNA35_INLINE static float from_bits(uint32_t bits) { return __uint_as_float(bits); }
  RDNA35_INLINE static int popcount(uint64_t bits) { return __popcll(bits); }

 protected:
  // Sums Count values over Count / 2 lanes, from Mask down. At each step a lane passes on half of
  // its values and adds up the other half, until it has two neighbours.
  template <int Mask, int Count>
  RDNA35_INLINE static void fold(const float (&values)[Count], float (&sums)[2]) {
    if constexpr (Count == 2) {
      sums[0] = values[0];
      sums[1] = values[1];
    } else {
      const bool upper = lane() & Mask;
      float kept[Count / 2];
      RDNA35_UNROLL
      for (int i = 0; i < Count / 2; ++i) {
        const float low = values[i], high = values[i + Count / 2];
        kept[i] = (upper ? high : low) + Lanes::template exchange<Mask>(upper ? low : high);
      }
      fold<Mask / 2>(kept, sums);
    }
  }
};

}  // namespace rdna35
