// Which token sits in each row of each block.
//
// Three runs of blocks follow each other, and each may end with a short block:
//   the grid, in the order of its Tiling, with a gap wherever a token is exact;
//   the loose tokens, which are neither in the grid nor exact;
//   the tokens of the exact ranges.
// The first two are the sparse blocks: they alone are routed and approximated.
#pragma once

#include "core/portable.h"

namespace rdna35 {

inline constexpr int kNoToken = -1;

struct BlockLayout {
  int grid_blocks, sparse_blocks, blocks;
  int grid_tokens, loose_tokens;
  bool grid_has_gaps;
  const int* listed;  // [block][row], from Arranging; null if the tokens keep their order

  RDNA35_INLINE int token(int block, int row) const {
    const int position = block * kBlock + row;
    if (listed) return listed[unsigned(position)];
    return position < loose_tokens ? position : kNoToken;
  }

  // Never of an exact block, or in a grid with gaps.
  RDNA35_INLINE bool is_surely_full(int block) const {
    if (block < grid_blocks) return !grid_has_gaps && (block + 1) * kBlock <= grid_tokens;
    return (block - grid_blocks + 1) * kBlock <= loose_tokens;
  }
};

// How many of the first blocks stand for the same places in both.
inline int aligned_blocks(const BlockLayout& queries, const BlockLayout& keys) {
  return queries.loose_tokens == keys.loose_tokens ? keys.sparse_blocks : keys.grid_blocks;
}

}  // namespace rdna35
