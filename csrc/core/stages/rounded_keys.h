// Sparse key blocks in 8 bits. A block's K and V together then fill one tile.
//
// K is centred, rotated, and has a row for each key. V has a row for each channel, and is unsigned.
#pragma once

#include "core/stages/packed_keys.h"
#include "core/tile/bytes.h"

namespace rdna35 {

inline constexpr float kValueOffset = 128;  // the byte that stands for zero
// What RoundedAttention's sums have the range for.
inline constexpr float kLeastValueStep = 0x1p-40f, kLargestValueStep = 0x1p20f;

// What a byte's unit is worth in one block.
struct alignas(kAlignment) Steps {
  float keys;
  float values[2];  // for each slice
};

struct RoundedKeys {
  RoundedKeys() = default;
  // A block is wanted in both forms if query heads share it, or if there are exact queries.
  RoundedKeys(Arena& arena, const Call& call, const PackedKeys& packed)
      : in_place(call.heads.queries == call.heads.keys &&
                 call.queries.layout.blocks == call.queries.layout.sparse_blocks),
        tiles(in_place ? packed.tiles()
                       : Table<Bits16>(arena, call.heads.keys, call.keys.layout.sparse_blocks,
                                       kTileRows * call.width)),
        steps(arena, call.heads.keys, call.keys.layout.sparse_blocks),
        centres(arena, call.heads.keys, call.width) {}

  RDNA35_INLINE explicit operator bool() const { return bool(steps); }
  RDNA35_INLINE TileRun all(int key_head) const {
    return {tiles(key_head), steps.rows, tiles.columns};
  }

  bool in_place = false;  // of the blocks in 16 bits, which Packing then has to bring back
  Table<Bits16> tiles;    // [key head][sparse block]
  Table<Steps> steps;     // the same
  Table<float> centres;   // [key head][channel], what the keys have lost
};

}  // namespace rdna35
