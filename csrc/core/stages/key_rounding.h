// Rounds the blocks that KeyStatistics has gathered to 8 bits.
#pragma once

#include "core/stages/rounded_keys.h"
#include "core/tile/channel_means.h"

namespace rdna35 {

template <class E>
class KeyRounding {
 public:
  struct Shared {
    alignas(E::kTileAlignment) Bits16 staging[E::kStagingTiles ? kPanelSize : 1];
    alignas(kAlignment) float centre[E::kWidth];
    float tops[2][kMaxWaves];  // for K and for V
  };

  RDNA35_INLINE KeyRounding(const RoundedKeys& rounded, int key_head, Shared& shared)
      : rounded_(rounded), head_(key_head), shared_(shared) {}

  // Any centre gives the same softmax, so the mean of 64 keys will do. They pass through `sample`.
  RDNA35_INLINE void find_centre(const Blocks& all, Bits16* sample, uint64_t& present,
                                 bool publish) {
    const auto tokens = E::tokens([&](int row) {
      return all.token(head_, row * all.layout.sparse_blocks / kTileRows, 27 * row % kBlock);
    });
    E::template gather_keys<E::kWidth>(sample, all.rows(head_), tokens);
    E::mark_present(tokens, &present);
    E::await_gathers();
    for (int slice = 0; slice < kSlices<E>; ++slice) {
      auto keys = E::transposed_keys(sample + slice * kSliceSize);
      ChannelMeans<E>(keys, present).for_channels(slice, [&](int channel, float mean) {
        shared_.centre[channel] = mean;
        if (publish) *rounded_.centres(head_, channel) = mean;
      });
    }
    E::sync();
  }

  RDNA35_INLINE void round_keys(int block, const typename E::Queries& rows) {
    auto keys = E::widen(rows);
    for_elements<E, E::kWidth>(
        [&](int r, int e) { keys.at(r, e) -= shared_.centre[column_of<E>(e)]; });
    for_rows<E>([&](int r) { rotate<E>(keys, r); });
    const float step = store<E::kWidth, true>(keys, shared_.tops[0], rounded_.tiles(head_, block));
    if (E::thread() == 0) rounded_.steps(head_, block)->keys = step;
  }

  // One slice, with a row for each channel.
  RDNA35_INLINE void round_values(int block, int slice, Fragment<E, kTileRows>& values) {
    Bits16* const panel = rounded_.tiles(head_, block) + (kSlices<E> + slice) * kPanelSize;
    const float step = store<kTileRows, false>(values, shared_.tops[1], panel);
    if (E::thread() == 0) rounded_.steps(head_, block)->values[slice] = step;
  }

 private:
  // Returns the step.
  template <int Columns, bool Signed>
  RDNA35_INLINE float store(Fragment<E, Columns>& rows, float (&tops)[kMaxWaves], Bits16* panels) {
    float top = 0;
    for_rows<E>([&](int r) { top = fmaxf(top, largest_magnitude<E, Columns>(rows, r)); });
    top = E::wave_max(top);
    if (E::lane() == 0) tops[E::wave()] = top;
    E::sync();
    for (int wave = 0; wave < E::kWaves; ++wave) top = fmaxf(top, tops[wave]);
    const float step = byte_step(top), inverse = kByteUnit<E> / step;
    RDNA35_UNROLL
    for (int panel = 0; panel < Columns / kSlice; ++panel) {
      typename E::template Bytes<kSlice, Signed> bytes;
      for_rows<E>([&](int r) {
        E::set_row(bytes, r, [&](int e) {
          const float steps = rows.at(r, panel * kSlice / E::kColumnSplit + e) * inverse;
          return Signed ? steps : steps + kValueOffset * kByteUnit<E>;
        });
      });
      E::store_panel(shared_.staging, panels + panel * kPanelSize, bytes);
    }
    return step;
  }

  const RoundedKeys& rounded_;
  int head_;
  Shared& shared_;
};

}  // namespace rdna35
