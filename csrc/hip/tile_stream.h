// Brings packed tiles from global memory to LDS. RDNA has no asynchronous copy, so the next tile
// waits in registers while the current one is used.
#pragma once

#include "hip/lanes.h"

namespace rdna35::rdna {

template <int Width>
struct Ring {
  alignas(kAlignment) Bits16 tiles[2][kBlock * Width];
};

// The last chunks of each tile are not prefetched if they would need more than `Registers`.
template <int Width, int Threads, int Registers, class Source>
class TileStream {
  static constexpr int kStep = Threads * kChunk, kChunks = kBlock * Width / kStep;
  static constexpr int kEarly = Registers / 4 < kChunks ? Registers / 4 : kChunks;

 public:
  RDNA35_INLINE TileStream(Ring<Width>& ring, Source source) : ring_(ring), source_(source) {
    prefetch();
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
    prefetch();
    return ring_.tiles[slot_];
  }

 private:
  RDNA35_INLINE void load(int first) {
    RDNA35_UNROLL
    for (int i = 0; i < kEarly && first + i < kChunks; ++i) {
      chunks_[i] = load_words(tile_ + (first + i) * kStep + threadIdx.x * kChunk);
    }
  }

  RDNA35_INLINE void prefetch() {
    tile_ = source_.next();
    if (tile_) load(0);
    __builtin_amdgcn_sched_barrier(0);
  }

  Ring<Width>& ring_;
  Source source_;
  const Bits16* tile_;
  int slot_ = 0;
  Words chunks_[kEarly];
};

}  // namespace rdna35::rdna
