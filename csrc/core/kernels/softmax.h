// The one step that serves exact tiles, the tail and block-diagonal attention.
#pragma once

#include "core/portable.h"

namespace rdna35 {

template <class E, int Columns>
using Fragment = typename E::template Fragment<Columns>;

// Calls visit(r, e) for each element of a fragment that this thread holds.
template <class E, int Columns, class Visit>
RDNA35_INLINE void for_elements(Visit visit) {
  RDNA35_UNROLL
  for (int e = 0; e < Columns / E::kColumnSplit; ++e) {
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) visit(r, e);
  }
}

template <class E>
RDNA35_INLINE int column_of(int e) {
  return E::first_column() + E::column_offset(e);
}

// Gives no weight to the columns whose bit is clear.
template <class E>
RDNA35_INLINE void keep_columns(Fragment<E, kBlock>& scores, uint64_t columns) {
  if (columns == ~uint64_t{0}) return;
  const uint64_t mine = columns >> E::first_column();
  for_elements<E, kBlock>([&](int r, int e) {
    if (!(mine >> E::column_offset(e) & 1)) scores.at(r, e) = E::splat(-kInfinity);
  });
}

// A softmax-weighted sum of values, taken a tile at a time.
template <class E>
class Softmax {
  using Real = typename E::Real;
  // Finite, so that a row whose keys so far are all masked never computes inf - inf.
  static constexpr float kFloor = -1e37f;
  // Rows are rescaled only when a weight would pass 2^8, which fp16 still holds.
  static constexpr float kMargin = 8;
  // Past this logit, rounding peak x scale would visibly move the weights.
  static constexpr float kHugeLogit = 0x1p16f;

 public:
  RDNA35_INLINE explicit Softmax(float log2_scale) : log2_scale_(log2_scale) {
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) peak_[r] = E::splat(kFloor);
  }

  // Takes unscaled scores, which it overwrites.
  RDNA35_INLINE typename E::Weights weights(Fragment<E, kBlock>& scores) {
    Real top[E::kRows], offset[E::kRows];
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) top[r] = peak_[r];
    for_elements<E, kBlock>([&](int r, int e) { top[r] = E::max(top[r], scores.at(r, e)); });

    decltype(Real{} > 0.0f) stale{};
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) {
      offset[r] = peak_[r] * log2_scale_;
      stale |= ((top[r] - peak_[r]) * log2_scale_ > kMargin) |
               (offset[r] * offset[r] > kHugeLogit * kHugeLogit);
    }
    if (E::any(stale)) {
      raise_peak(top);
      for_elements<E, kBlock>([&](int r, int e) { scores.at(r, e) -= peak_[r]; });
      RDNA35_UNROLL
      for (int r = 0; r < E::kRows; ++r) offset[r] = Real{};
    }
    for_elements<E, kBlock>([&](int r, int e) {
      scores.at(r, e) = E::exp2(scores.at(r, e) * log2_scale_ - offset[r]);
      mass_[r] += scores.at(r, e);
    });
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) E::settle(mass_[r]);
    return E::weights(scores);
  }

  RDNA35_INLINE void add(const typename E::Weights& weights, const Bits16* values) {
    E::add_weighted(sum_, weights, values);
  }

  // Adds `term` x `factor` to the value of every key taken so far, in one slice of the channels.
  RDNA35_INLINE void shift_values(int slice, Fragment<E, kBlock>& term, float factor) {
    Real weight[E::kRows];
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) weight[r] = E::row_sum(mass_[r]) * factor;
    for_elements<E, kBlock>([&](int r, int e) {
      const int target = slice * kBlock / E::kColumnSplit + e;
      if (target < E::kWidth / E::kColumnSplit) sum_.at(r, target) += weight[r] * term.at(r, e);
    });
  }

  // The result. A row with no key is zero; a finite one stays finite in the output type.
  RDNA35_INLINE Fragment<E, E::kWidth>& finish() {
    Real inverse[E::kRows];
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) {
      const Real mass = E::row_sum(mass_[r]);
      inverse[r] = mass == 0.0f ? Real{} : 1.0f / mass;
    }
    const Real limit = E::splat(kLargest<E::kType>);
    for_elements<E, E::kWidth>([&](int r, int e) {
      const Real value = sum_.at(r, e) * inverse[r];
      // value x 0 is NaN for an infinity or NaN, so the clamp cannot hide bad input.
      sum_.at(r, e) = value * 0.0f + E::min(E::max(value, -limit), limit);
    });
    return sum_;
  }

 private:
  RDNA35_INLINE void raise_peak(const Real (&top)[E::kRows]) {
    Real decay[E::kRows];
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) {
      const Real peak = E::row_max(top[r]);
      decay[r] = E::exp2((peak_[r] - peak) * log2_scale_);
      peak_[r] = peak;
      mass_[r] *= decay[r];
    }
    for_elements<E, E::kWidth>([&](int r, int e) { sum_.at(r, e) *= decay[r]; });
  }

  float log2_scale_;
  Real peak_[E::kRows];       // the score that has weight 1
  Real mass_[E::kRows] = {};  // this thread's share of the row's weights
  Fragment<E, E::kWidth> sum_ = {};
};

}  // namespace rdna35
