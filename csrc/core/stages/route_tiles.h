// The tiles that a query block reads. The engine's stream pulls from these ahead of the arithmetic.
#pragma once

#include "core/stages/routes.h"

namespace rdna35 {

// First the summary, and K and V of each block in 16 bits.
template <class E>
class RouteTiles {
 public:
  // `first` is the first of the route's blocks, and `count` how many it has.
  RDNA35_INLINE RouteTiles(TileRun summary, const Bits16* blocks, const uint32_t* route, int words,
                           int first, int count)
      : tile_(summary.first),
        left_(summary.count),
        blocks_(blocks),
        blocks_left_(count),
        half_(first / 32 - 1),
        halves_{route + first / 32, 2 * words - first / 32} {}

  RDNA35_INLINE const Bits16* next() {
    if (left_ == 0) {
      if (blocks_left_ == 0) return nullptr;
      --blocks_left_;
      for (; __builtin_expect(bits_ == 0, 0); ++half_) bits_ = halves_.next();
      tile_ = blocks_ + (half_ * 32 + E::lowest_bit(bits_)) * 2 * kTileSize;
      bits_ &= bits_ - 1;
      left_ = 2;
    }
    --left_;
    tile_ += kTileSize;
    return tile_ - kTileSize;
  }

 private:
  static constexpr unsigned kTileSize = kTileRows * E::kWidth;
  const Bits16* tile_;
  int left_;  // in the run that tile_ starts
  const Bits16* blocks_;
  int blocks_left_;
  unsigned half_;  // of the route's words: the one that bits_ is left of
  uint32_t bits_ = 0;
  typename E::WordReader halves_;
};

// Then one for each block in 8 bits.
template <class E>
struct RoundedTiles {
  TileRun blocks;
  typename E::WordReader list;
  int left;

  RDNA35_INLINE const Bits16* next() {
    if (left == 0) return nullptr;
    --left;
    return blocks.first + RoundedBlock{list.next()}.key_block() * blocks.stride;
  }
};

}  // namespace rdna35
