// Brings packed tiles from global to shared memory with bulk copies, several tiles ahead.
#pragma once

#include "cuda/ptx.h"

namespace rdna35::hopper {

inline constexpr int kSwizzlePeriod = 1024;  // bytes

template <int Width>
struct TileRing {
  static constexpr unsigned kSlots = Width <= 192 ? 4 : 3;  // two workgroups must fit side by side

  alignas(kSwizzlePeriod) Bits16 tiles[kSlots][kTileRows * Width];
  uint64_t landed[kSlots];
};

template <int Width, class Source>
class TileStream {
  static constexpr unsigned kSlots = TileRing<Width>::kSlots;

 public:
  using Shared = TileRing<Width>;

  RDNA35_INLINE TileStream(Shared& ring, Source source) : ring_(ring), source_(source) {
    if (threadIdx.x == 0) {
      for (unsigned slot = 0; slot < kSlots; ++slot) init_barrier(&ring_.landed[slot]);
      fence_async_proxy();
    }
    restart(source);
  }
  template <class Earlier>
  RDNA35_INLINE TileStream(TileStream<Width, Earlier>& earlier, Source source)
      : ring_(earlier.ring_), source_(source), taken_(earlier.taken_) {
    restart(source);
  }

  // A tile that nothing uses before the first next(), or after the last.
  RDNA35_INLINE Bits16* spare() const {
    return ring_.tiles[taken_ == 0 ? kSlots - 1 : taken_ % kSlots];
  }

  RDNA35_INLINE const Bits16* next() {
    const unsigned slot = taken_ % kSlots;
    await_barrier(&ring_.landed[slot], taken_ / kSlots % 2);
    ++taken_;
    return ring_.tiles[slot];
  }

  // Once after each next(): reuses the slot of the tile before.
  RDNA35_INLINE void refill() {
    __syncthreads();  // every warp is done with that tile
    fill((taken_ + kSlots - 2) % kSlots, source_.next());
  }

  RDNA35_INLINE void restart(Source source) {
    __syncthreads();  // every warp is done with the spare tile
    source_ = source;
    for (unsigned ahead = 0; ahead < kSlots - 1; ++ahead)
      fill((taken_ + ahead) % kSlots, source_.next());
  }

 private:
  template <int, class>
  friend class TileStream;

  // Every thread walks the source, which lets the compiler keep it in uniform registers.
  RDNA35_INLINE void fill(unsigned slot, const Bits16* tile) {
    if (first_wave_ && tile && elect_lane()) {
      copy_bulk_async(ring_.tiles[slot], tile, sizeof ring_.tiles[0], &ring_.landed[slot]);
    }
  }

  Shared& ring_;
  Source source_;
  unsigned taken_ = 0;
  bool first_wave_ = __shfl_sync(~0u, threadIdx.x, 0) == 0;
};

}  // namespace rdna35::hopper
