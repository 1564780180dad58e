// One query block's attention to key blocks in 8 bits, as the last part of its softmax.
#pragma once

#include "core/stages/rounded_keys.h"
#include "core/tile/softmax.h"

namespace rdna35 {

template <class E>
class RoundedAttention {
 public:
  // The queries are rotated like the keys, and have a step for each row.
  RDNA35_INLINE RoundedAttention(Softmax<E>& softmax, const typename E::Queries& queries,
                                 const float* centre, float log2_scale)
      : softmax_(softmax), log2_scale_(log2_scale) {
    auto rows = E::widen(queries);
    const float* const mine = static_cast<const float*>(
        __builtin_assume_aligned(centre + E::first_column(), 2 * sizeof(float)));
    for_rows<E>([&](int r) {
      float product = 0;
      RDNA35_UNROLL
      for (int e = 0; e < E::kWidth / E::kColumnSplit; ++e) {
        product += rows.at(r, e) * mine[E::column_offset(e)];
      }
      centre_score_[r] = E::row_sum(product);
      rotate<E>(rows, r);
      const float step = byte_step(E::row_max(largest_magnitude<E, E::kWidth>(rows, r)));
      const float inverse = kByteUnit<E> / step;
      E::set_row(queries_, r, [&](int e) { return rows.at(r, e) * inverse; });
      step_[r] = step / kRotationGain;
    });
    for_elements<E, E::kWidth>([&](int r, int e) { softmax.sum().at(r, e) *= kShrink; });
  }

  // The block counts `share` times. `first` runs beside its first product, and `last` its last.
  template <class First, class Last>
  RDNA35_INLINE void add(const Bits16* tile, Steps steps, float share, First first, Last last) {
    auto products = E::byte_products(queries_, tile, first);
    typename E::template Bytes<kTileRows, false> weights;
    float top[E::kRows], top_score[E::kRows], unit[E::kRows], keys[E::kRows];
    for_rows<E>([&](int r) { top[r] = E::row_max(largest(products, r)); });
    for_rows<E>([&](int r) { top_score[r] = weigh_row(products, r, top[r], steps.keys, weights); });
    softmax_.weigh(top_score, unit, [&](int r, float decay) {
      for (float& offset : offsets_[r]) offset *= decay;
    });

    RDNA35_UNROLL
    for (int slice = 0; slice < kSlices<E>; ++slice) {
      float factor[E::kRows];
      auto sums = E::byte_products(weights, tile + (kSlices<E> + slice) * kPanelSize, [&] {
        for_rows<E>([&](int r) {
          if (slice == 0) {
            unit[r] *= share * (1 / kLargestWeight);
            keys[r] = unit[r] * E::byte_sum(weights, r);
            softmax_.add_mass(r, keys[r]);
          }
          offsets_[r][slice] += keys[r] * steps.values[slice];
          factor[r] = unit[r] * (steps.values[slice] * kPerSubnormal);
        });
        if (slice == kSlices<E> - 1) last();
      });
      Fragment<E, kSlice> values;
      for_elements<E, kSlice>([&](int r, int e) { values.at(r, e) = E::from_bits(sums.at(r, e)); });
      softmax_.add_slice(slice, values, factor);
    }
  }

  RDNA35_INLINE void finish() {
    for_rows<E>([&](int r) {
      for (float& offset : offsets_[r]) offset = E::row_sum(offset) * kValueOffset;
    });
    for_elements<E, E::kWidth>([&](int r, int e) {
      float& sum = softmax_.sum().at(r, e);
      sum = sum * (1 / kShrink) - offsets_[r][e * E::kColumnSplit / kSlice];
    });
  }

 private:
  static constexpr float kLargestWeight = 255, kLog2LargestWeight = 7.99435344f;
  // An unsigned sum needs no conversion: its bits are the float sum x 2^-149. So that its factor
  // stays finite, the softmax's sum is kept this much smaller until finish().
  static constexpr float kShrink = 0x1p-60f, kPerSubnormal = 0x1p89f;

  template <class Products>
  RDNA35_INLINE static float largest(Products& products, int r) {
    int top = products.at(r, 0);
    RDNA35_UNROLL
    for (int e = 1; e < kTileRows / E::kColumnSplit; ++e) top = larger(top, products.at(r, e));
    return E::from_sum(top);
  }

  // Weights are relative to `top`, the row's largest product in this block, so that a faint block
  // keeps its 8 bits too. Returns that key's score.
  template <class Products>
  RDNA35_INLINE float weigh_row(Products& products, int r, float top, float key_step,
                                typename E::template Bytes<kTileRows, false>& weights) const {
    const float step = step_[r] * key_step;
    const typename E::Line logit(top, step * log2_scale_, kLog2LargestWeight + E::kLog2ByteUnit);
    E::set_row(weights, r, [&](int e) { return E::exp2(logit(products.at(r, e), e)); });
    return top * step + centre_score_[r];
  }

  Softmax<E>& softmax_;
  float log2_scale_;
  typename E::template Bytes<E::kWidth, true> queries_;
  float step_[E::kRows], centre_score_[E::kRows];
  // This thread's share of what the sum has gained from each unit of kValueOffset.
  float offsets_[E::kRows][kSlices<E>] = {};
};

}  // namespace rdna35
