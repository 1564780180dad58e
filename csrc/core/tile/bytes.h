// Rounding rows to 8 bits, for the engines that multiply bytes.
#pragma once

#include "core/tile/fragment.h"

namespace rdna35 {

// 64 rows of kSlice bytes, counted in a tile's elements.
inline constexpr int kPanelSize = kSliceSize / 2;
inline constexpr float kLargestByte = 127;

// The widths that have kernels in 8 bits.
RDNA35_ON_HOST_TOO RDNA35_INLINE constexpr bool may_round(int width) {
  return width == kSlice || width == 2 * kSlice;
}

template <class E>
inline constexpr bool kRounds = E::kMultipliesBytes && may_round(E::kWidth);

// What E::set_row() rounds to 1.
template <class E>
inline constexpr float kByteUnit = 1.0f / (1 << -E::kLog2ByteUnit);

// The value of a byte's unit, where the largest magnitude is `top`.
RDNA35_INLINE float byte_step(float top) { return fmaxf(top, 0x1p-100f) * (1 / kLargestByte); }

// Products of two rotated rows are this many times the original ones.
inline constexpr int kRotationGain = 16;

// Spreads each channel of row r over 16 of this thread's, by a Hadamard matrix, so that an outlying
// channel does not set the step alone. The signs keep a constant row from gathering in one channel.
template <class E>
RDNA35_INLINE void rotate(Fragment<E, E::kWidth>& rows, int r) {
  constexpr int kElements = E::kWidth / E::kColumnSplit, kStride = kElements / kRotationGain;
  constexpr unsigned kSigns = 0x7888;  // a bent function, whose transform is flat
  RDNA35_UNROLL
  for (int e = 0; e < kElements; ++e) {
    if (kSigns >> e / kStride & 1) rows.at(r, e) = -rows.at(r, e);
  }
  RDNA35_UNROLL
  for (int apart = kStride; apart < kElements; apart *= 2) {
    RDNA35_UNROLL
    for (int e = 0; e < kElements; ++e) {
      if (e & apart) continue;
      const float a = rows.at(r, e), b = rows.at(r, e + apart);
      rows.at(r, e) = a + b;
      rows.at(r, e + apart) = a - b;
    }
  }
}

// Of this thread's elements in row r.
template <class E, int Columns>
RDNA35_INLINE float largest_magnitude(Fragment<E, Columns>& rows, int r) {
  float top = 0;
  RDNA35_UNROLL
  for (int e = 0; e < Columns / E::kColumnSplit; ++e) top = fmaxf(top, fabsf(rows.at(r, e)));
  return top;
}

}  // namespace rdna35
