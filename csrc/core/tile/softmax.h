// The one step that serves exact tiles, the tail and block-diagonal attention.
#pragma once

#include "core/tile/fragment.h"

namespace rdna35 {

// The denominator of a softmax, taken a tile at a time.
template <class E>
class Mass {
 public:
  using Real = typename E::Real;
  using Scores = Fragment<E, kTileRows>;

  RDNA35_INLINE explicit Mass(float log2_scale) : log2_scale_(log2_scale) {
    for_rows<E>([&](int r) { peak_[r] = E::splat(kLowestScore); });
  }

  // Takes one key, before any other.
  RDNA35_INLINE void start_with(const Real (&score)[E::kRows]) {
    for_rows<E>([&](int r) {
      peak_[r] = score[r];
      mass_[r] = E::splat(1.0f / E::kColumnSplit);
    });
  }

  RDNA35_INLINE void add(Scores& scores) {
    Real top[E::kRows], decay[E::kRows];
    find_top(scores, top);
    raise_peak(top, decay);
    for_elements<E, kTileRows>(
        [&](int r, int e) { mass_[r] += E::exp2((scores.at(r, e) - peak_[r]) * log2_scale_); });
  }

  // How far above `base` a score would lie that alone weighs as much as all so far.
  RDNA35_INLINE Real total_score(int r, Real base) const {
    return peak_[r] - base + log2_mass(r) * (1 / log2_scale_);
  }

 protected:
  RDNA35_INLINE Real log2_mass(int r) const { return E::log2(E::row_sum(mass_[r])); }

  // The largest of the peak and this thread's scores.
  RDNA35_INLINE void find_top(Scores& scores, Real (&top)[E::kRows]) const {
    for_rows<E>([&](int r) { top[r] = peak_[r]; });
    for_elements<E, kTileRows>([&](int r, int e) { top[r] = E::max(top[r], scores.at(r, e)); });
  }

  // Earlier weights shrink by `decay`.
  RDNA35_INLINE void raise_peak(const Real (&top)[E::kRows], Real (&decay)[E::kRows]) {
    for_rows<E>([&](int r) {
      const Real peak = E::row_max(top[r]);
      decay[r] = E::exp2((peak_[r] - peak) * log2_scale_);
      peak_[r] = peak;
      mass_[r] *= decay[r];
    });
  }

  float log2_scale_;
  Real peak_[E::kRows];       // the score that has weight 1
  Real mass_[E::kRows] = {};  // this thread's share of the row's weights
};

// A softmax-weighted sum of values, taken a tile at a time.
//
// Weights are relative to a peak that may lag behind the row's true maximum, so most tiles need
// no rescaling and no exchange between lanes.
template <class E>
class Softmax : Mass<E> {
  using Base = Mass<E>;
  using Base::log2_scale_, Base::peak_, Base::mass_;
  using Real = typename E::Real;
  using Weights = typename E::Weights;
  using Condition = decltype(Real{} > 0.0f);
  static constexpr float kMaxLag = 12;  // weights up to 2^12 fit fp16
  // Past this logit, rounding peak x scale would visibly move the weights.
  static constexpr float kHugeLogit = 0x1p16f;

 public:
  RDNA35_INLINE explicit Softmax(float log2_scale) : Base(log2_scale) {}

  // Takes unscaled scores, which it may overwrite. The keys may count for only a share.
  RDNA35_INLINE Weights weights(Fragment<E, kTileRows>& scores, float log2_share = 0) {
    Real offset[E::kRows];
    follow_peak(scores, offset);
    for_rows<E>([&](int r) { offset[r] -= log2_share; });
    return exponentials(scores, offset, mass_);
  }

  // The same, and adds this thread's share of them to `mass`.
  RDNA35_INLINE Weights weights(Fragment<E, kTileRows>& scores, Real (&mass)[E::kRows]) {
    Real offset[E::kRows];
    follow_peak(scores, offset);
    const Weights weights = exponentials(scores, offset, mass);
    for_rows<E>([&](int r) { mass_[r] += mass[r]; });
    return weights;
  }

  // The first, less each row's mean over `keys` keys. Adding them takes the values less their mean.
  RDNA35_INLINE Weights centred_weights(Fragment<E, kTileRows>& scores, int keys) {
    Real offset[E::kRows], mean[E::kRows] = {};
    follow_peak(scores, offset);
    for_elements<E, kTileRows>([&](int r, int e) {
      mean[r] += scores.at(r, e) = E::exp2(scores.at(r, e) * log2_scale_ - offset[r]);
    });
    const float share = 1.0f / larger(keys, 1);
    for_rows<E>([&](int r) {
      mass_[r] += mean[r];
      mean[r] = E::row_sum(mean[r]) * share;
    });
    return E::weights([&](int r, int e) { return scores.at(r, e) - mean[r]; });
  }

  // The weighted sum so far, and the score that has weight 1 in it.
  RDNA35_INLINE Fragment<E, E::kWidth>& sum() { return sum_; }
  RDNA35_INLINE Real peak(int r) const { return peak_[r]; }

  // The score that alone would weigh as much as all so far.
  RDNA35_INLINE Real total_score(int r) const {
    return peak_[r] + Base::log2_mass(r) / log2_scale_;
  }

  template <class Meanwhile = Idle>
  RDNA35_INLINE void add(const Weights& weights, const Bits16* values, Meanwhile meanwhile = {},
                         Extent extent = {}) {
    E::add_weighted(sum_, weights, values, meanwhile, extent);
  }

  // These three are for a caller that weighs a tile's keys against one of them, with this score.
  // If earlier weights have to shrink, it is told so by shrink(r, factor). These weights are not
  // rounded, so they may lag twice as far.
  template <class Shrink>
  RDNA35_INLINE void weigh(const Real (&score)[E::kRows], Real (&weight)[E::kRows], Shrink shrink) {
    Condition stale{};
    for_rows<E>([&](int r) { stale |= (score[r] - peak_[r]) * log2_scale_ > 2 * kMaxLag; });
    if (__builtin_expect(E::any(stale), 0)) {
      Real top[E::kRows], decay[E::kRows];
      for_rows<E>([&](int r) { top[r] = E::max(peak_[r], score[r]); });
      rescale(top, decay);
      for_rows<E>([&](int r) { shrink(r, decay[r]); });
    }
    for_rows<E>([&](int r) { weight[r] = E::exp2((score[r] - peak_[r]) * log2_scale_); });
  }
  RDNA35_INLINE void add_mass(int r, Real share) { mass_[r] += share; }
  RDNA35_INLINE void add_slice(int slice, Fragment<E, kSlice>& term,
                               const Real (&weight)[E::kRows]) {
    typename E::Broadcast factor[E::kRows];
    for_rows<E>([&](int r) { factor[r] = typename E::Broadcast{weight[r]}; });
    for_elements<E, kSlice>([&](int r, int e) {
      const int target = slice * kSlice / E::kColumnSplit + e;
      if (target < E::kWidth / E::kColumnSplit) sum_.at(r, target) += factor[r][e] * term.at(r, e);
    });
    // Apart from the sums, which lets RDNA issue those in pairs.
    for_elements<E, kSlice>([&](int r, int e) {
      const int target = slice * kSlice / E::kColumnSplit + e;
      if (target < E::kWidth / E::kColumnSplit) E::settle(sum_.at(r, target));
    });
  }

  // Adds `term` x `factor` to the value of every key taken so far, in one slice of the channels.
  RDNA35_INLINE void shift_values(int slice, Fragment<E, kSlice>& term,
                                  const Real (&factor)[E::kRows]) {
    Real weight[E::kRows];
    for_rows<E>([&](int r) { weight[r] = E::row_sum(mass_[r]) * factor[r]; });
    add_slice(slice, term, weight);
  }

  // The result. A row with no key is zero.
  RDNA35_INLINE Fragment<E, E::kWidth>& finish() {
    Real inverse[E::kRows];
    for_rows<E>([&](int r) {
      const Real mass = E::row_sum(mass_[r]);
      inverse[r] = mass == 0.0f ? Real{} : 1.0f / mass;
    });
    for_elements<E, E::kWidth>(
        [&](int r, int e) { sum_.at(r, e) = in_range<E>(sum_.at(r, e) * inverse[r]); });
    return sum_;
  }

 private:
  RDNA35_INLINE Weights exponentials(Fragment<E, kTileRows>& scores, const Real (&offset)[E::kRows],
                                     Real (&mass)[E::kRows]) const {
    const Weights weights = E::weights([&](int r, int e) {
      const Real weight = E::exp2(scores.at(r, e) * log2_scale_ - offset[r]);
      mass[r] += weight;
      return weight;
    });
    for_rows<E>([&](int r) { E::settle(mass[r]); });
    return weights;
  }

  RDNA35_INLINE void rescale(const Real (&top)[E::kRows], Real (&decay)[E::kRows]) {
    Base::raise_peak(top, decay);
    for_elements<E, E::kWidth>([&](int r, int e) { sum_.at(r, e) *= decay[r]; });
  }

  // Afterwards a key weighs exp2(score x log2_scale - offset).
  RDNA35_INLINE void follow_peak(Fragment<E, kTileRows>& scores, Real (&offset)[E::kRows]) {
    Real top[E::kRows], decay[E::kRows];
    Base::find_top(scores, top);
    Condition stale{};
    for_rows<E>([&](int r) {
      offset[r] = peak_[r] * log2_scale_;
      stale |= (top[r] * log2_scale_ - offset[r] > kMaxLag) |
               (offset[r] * offset[r] > kHugeLogit * kHugeLogit);
    });
    if (__builtin_expect(E::any(stale), 0)) {
      rescale(top, decay);
      for_elements<E, kTileRows>([&](int r, int e) { scores.at(r, e) -= peak_[r]; });
      for_rows<E>([&](int r) { offset[r] = Real{}; });
    }
  }

  Fragment<E, E::kWidth> sum_ = {};
};

}  // namespace rdna35
