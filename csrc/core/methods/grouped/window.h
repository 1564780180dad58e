// A window is a run of sparse blocks whose tokens the grouped method deals out anew, by content.
#pragma once

#include "core/stages/blocks.h"
#include "core/stages/placement.h"
#include "core/stages/table.h"

namespace rdna35 {

inline constexpr int kWindowBlocks = 16, kWindowSide = 4 * kBlockSide;
inline constexpr int kAxes = 16;  // on which a window's tokens are told apart

// A token as the grouped method sees it.
struct alignas(kAlignment) Point {
  int8_t coordinates[kAxes];
};

// The windows of q, or of k.
struct Windows {
  Windows(Arena& arena, const Blocks& blocks, int heads)
      : blocks(blocks),
        heads(heads),
        windows(heads * ceil_div(blocks.layout.sparse_blocks, kWindowBlocks)),
        points(arena, heads, blocks.layout.sparse_blocks, kBlock),
        tokens(arena, heads, blocks.layout.sparse_blocks, kBlock) {}

  Blocks blocks;
  int heads, windows;       // in the call
  int64_t first_entry = 0;  // of this side, in a batch item's row of Groups
  Table<Point> points;      // [head][sparse block][row], as laid out
  Table<int> tokens;        // the same, as grouped
};

// An item is a window.
struct WindowsJob {
  Windows sides[2];

  int64_t items() const { return int64_t{sides[0].windows} + sides[1].windows; }
};

class Window {
 public:
  // Heads vary fastest, so that items that run together read whole tokens.
  RDNA35_INLINE Window(const WindowsJob& job, int item)
      : side_(job.sides[item >= job.sides[0].windows]) {
    const int index = item < job.sides[0].windows ? item : item - job.sides[0].windows;
    head_ = index % side_.heads;
    first_ = index / side_.heads * kWindowBlocks;
    blocks = smaller(side_.tokens.rows - first_, kWindowBlocks);
    points = side_.points(head_, first_);
    grouped_tokens = side_.tokens(head_, first_);
  }

  RDNA35_INLINE int token(int position) const {
    return side_.blocks.laid_out(head_, first_ + position / kBlock, position % kBlock);
  }
  RDNA35_INLINE InputRows rows() const { return side_.blocks.rows(head_); }

  // Where the window's positions start in a table of Groups.
  RDNA35_INLINE int64_t entry(int64_t batch_stride) const {
    const int heads = side_.blocks.tensor.heads;
    return head_ / heads * batch_stride + side_.first_entry +
           (int64_t{head_ % heads} * side_.tokens.rows + first_) * kBlock;
  }

  int blocks;
  Point* points;
  int* grouped_tokens;

 private:
  const Windows& side_;
  int head_, first_;
};

}  // namespace rdna35
