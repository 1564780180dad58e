// k and v as tiles in the engine's layout. Grids, masks and strides end here.
#pragma once

#include "core/stages/blocks.h"
#include "core/stages/table.h"
#include "core/tile/tile_runs.h"

namespace rdna35 {

class PackedKeys {
 public:
  PackedKeys() = default;
  PackedKeys(Arena& arena, const Call& call)
      : present(arena, call.heads.keys, call.keys.layout.blocks),
        tiles_(arena, call.heads.keys, call.keys.layout.blocks, 2 * kTileRows * call.width) {}

  RDNA35_INLINE int blocks() const { return present.rows; }
  RDNA35_INLINE Bits16* keys(int key_head, int block) const { return tiles_(key_head, block); }
  RDNA35_INLINE Bits16* values(int key_head, int block) const {
    return keys(key_head, block) + tiles_.columns / 2;
  }

  RDNA35_INLINE TileRun keys_of(int key_head, int first, int end) const {
    return {keys(key_head, first), end - first, tiles_.columns};
  }
  RDNA35_INLINE TileRun keys_and_values_of(int key_head, int first, int end) const {
    return {keys(key_head, first), 2 * (end - first), tiles_.columns / 2};
  }

  const Table<Bits16>& tiles() const { return tiles_; }

  Table<uint64_t> present;  // [key head][block], a bit for each row that holds a key

 private:
  Table<Bits16> tiles_;  // [key head][block], K and then V
};

// Copies a slice of K and of V, of so many channels, from shared memory to their block.
template <class E>
RDNA35_INLINE void pack_slice(const PackedKeys& packed, int key_head, int block, int slice,
                              int channels, const Bits16* keys, const Bits16* values) {
  Chunk* const to_keys =
      reinterpret_cast<Chunk*>(packed.keys(key_head, block) + slice * kSliceSize);
  Chunk* const to_values =
      reinterpret_cast<Chunk*>(packed.values(key_head, block) + slice * kSliceSize);
  for (int i = E::thread(); i < channels * kTileRows / kChunk; i += E::kThreads) {
    to_keys[i] = reinterpret_cast<const Chunk*>(keys)[i];
    to_values[i] = reinterpret_cast<const Chunk*>(values)[i];
  }
}

}  // namespace rdna35
