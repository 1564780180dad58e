// Brings packed tiles from global memory to LDS. RDNA has no asynchronous copy, so the next tile
// waits in registers while the current one is used.
#pragma once

#include "hip/lanes.h"

namespace rdna35::rdna {

template <int Width>
struct TileRing {
  alignas(kAlignment) Bits16 tiles[2][kTileRows * Width];
};

// The last chunks of each tile are not prefetched if they would need more than `Registers`.
template <int Width, int Threads, int Registers, class Source>
class TileStream {
  static constexpr int kStep = Threads * kChunk, kChunks = kTileRows * Width / kStep;
  static constexpr int kEarly = Registers / 4 < kChunks ? Registers / 4 : kChunks;

 public:
  using Shared = TileRing<Width>;

  RDNA35_INLINE TileStream(Shared& ring, Source source) : ring_(ring), source_(source) { refill(); }
  template <class Earlier>
  RDNA35_INLINE TileStream(TileStream<Width, Threads, Registers, Earlier>& earlier, Source source)
      : ring_(earlier.ring_), source_(source), slot_(earlier.slot_) {
    refill();
  }

  // Rows go straight between registers and global memory.
  RDNA35_INLINE Bits16* spare() const { return nullptr; }

  // One barrier is enough: a wave passed the last one only after all had left the other buffer.
  RDNA35_INLINE const Bits16* next() {
    slot_ ^= 1;
    Bits16* const mine = ring_.tiles[slot_] + threadIdx.x * kChunk;
    RDNA35_UNROLL
    for (int first = 0; first < kChunks; first += kEarly) {
      if (first > 0) load(first);
      RDNA35_UNROLL
      for (int i = 0; i < kEarly && first + i < kChunks; ++i) {
        store_words(mine + (first + i) * kStep, chunks_[i]);
      }
      __builtin_amdgcn_sched_barrier(0);
    }
    __syncthreads();
    return ring_.tiles[slot_];
  }

  RDNA35_INLINE void refill() {
    tile_ = source_.next();
    if (tile_) load(0);
    __builtin_amdgcn_sched_barrier(0);
  }

  RDNA35_INLINE void restart(Source source) {
    source_ = source;
    refill();
  }

 private:
  template <int, int, int, class>
  friend class TileStream;

  // A scalar base and a 32-bit lane offset take no vector instruction to add. Both are hidden from
  // the compiler, which would rearrange them into 64-bit vector sums.
  RDNA35_INLINE void load(int first) {
    using Global = const __attribute__((address_space(1))) char*;
    uint32_t offset = threadIdx.x * sizeof(Words);
    settle(offset);
    RDNA35_UNROLL
    for (int i = 0; i < kEarly && first + i < kChunks; ++i) {
      Global base = reinterpret_cast<Global>(uintptr_t(tile_ + (first + i) * kStep));
      asm("" : "+s"(base));
      chunks_[i] = *reinterpret_cast<const __attribute__((address_space(1))) Words*>(base + offset);
    }
  }

  Shared& ring_;
  Source source_;
  const Bits16* tile_;
  int slot_ = 0;
  Words chunks_[kEarly];
};

}  // namespace rdna35::rdna
