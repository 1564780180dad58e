// The arithmetic that finds a row's token, from the caller's grid and exact ranges.
#pragma once

#include "core/divisor.h"
#include "core/stages/block_layout.h"

namespace rdna35 {

inline constexpr int kBlockSide = 8;  // of a block in one frame

// The order of a grid's tokens.
struct Tiling {
  // The paper's: frame by frame, square by square, and row by row in a square.
  static Tiling squares() { return {kBlockSide, false}; }
  // Up to four frames at a time, in bands of rows. A band is taken column by column, and every
  // other one backwards, so that any run of side^2 tokens is a compact box, whatever the grid's
  // size.
  static Tiling boxes(int side) { return {side, true}; }

  int side;
  bool spans_frames;
};

// What the caller says of the tokens of q, or of k.
struct Sequence {
  int64_t tokens;
  std::vector<int64_t> grid = {};
  std::optional<int64_t> grid_start = {};
  std::vector<TokenRange> exact_ranges = {};
};

struct Placement {
  struct Span {
    int begin, length;
  };

  // So many frames of Tiling::boxes. Only the last slab can be shallower, and its last band lower.
  struct Slab {
    static constexpr int kFrames = 4;
    int depth, side;
    Divisor band, column, last_column;  // their tokens
  };

  BlockLayout layout;  // without its list
  Span grid;
  int frames, height, width;
  Tiling tiling;
  Divisor slab_tokens;
  Slab slab, last_slab;
  int exact_count, taken_count;
  Span exact[kMaxExactRanges];      // sorted and disjoint
  Span taken[kMaxExactRanges + 1];  // the same for the union of `exact` and `grid`

  bool moves_tokens() const { return taken_count > 0; }

  RDNA35_INLINE int token(int block, int row) const {
    if (block < layout.grid_blocks) return grid_token(block * kBlock + row);
    if (block < layout.sparse_blocks)
      return loose_token((block - layout.grid_blocks) * kBlock + row);
    return exact_token((block - layout.sparse_blocks) * kBlock + row);
  }

 private:
  RDNA35_INLINE unsigned in_squares(unsigned position) const {
    const unsigned side = tiling.side, in_frame = position % unsigned(height * width);
    const unsigned band = in_frame / (side * width), in_band = in_frame % (side * width);
    const unsigned tile_size = side * smaller(side, height - band * side);
    const unsigned tile = in_band / tile_size, in_tile = in_band % tile_size;
    const unsigned columns = smaller(side, width - tile * side);
    return position - in_band + in_tile / columns * width + tile * side + in_tile % columns;
  }

  RDNA35_INLINE unsigned in_boxes(unsigned position) const {
    const auto [index, in_slab] = slab_tokens.divide(position);
    const unsigned token = (index + 1) * Slab::kFrames <= unsigned(frames) ? in(slab, in_slab)
                                                                           : in(last_slab, in_slab);
    return position - in_slab + token;
  }

  RDNA35_INLINE unsigned in(const Slab& slab, unsigned position) const {
    const auto [band, in_band] = slab.band.divide(position);
    const Divisor column = slab.column, last_column = slab.last_column;
    const auto [step, in_column] =
        ((band + 1) * slab.side <= unsigned(height) ? column : last_column).divide(in_band);
    const unsigned row =
        in_column * (slab.depth == 3 ? 86 : 256 >> slab.depth / 2) >> 8;  // in_column / depth
    return ((in_column - row * slab.depth) * height + band * slab.side + row) * width +
           (band % 2 ? width - 1 - step : step);
  }

  RDNA35_INLINE int grid_token(int position) const {
    const unsigned inside = smaller(position, grid.length - 1);
    const int token = grid.begin + (tiling.spans_frames ? in_boxes(inside) : in_squares(inside));
    bool present = position < grid.length;
    RDNA35_NO_UNROLL
    for (int i = 0; i < exact_count; ++i) {
      present &= unsigned(token - exact[i].begin) >= unsigned(exact[i].length);
    }
    return present ? token : kNoToken;
  }

  RDNA35_INLINE int loose_token(int position) const {
    int token = position;
    RDNA35_NO_UNROLL
    for (int i = 0; i < taken_count; ++i) token += token >= taken[i].begin ? taken[i].length : 0;
    return position < layout.loose_tokens ? token : kNoToken;
  }

  RDNA35_INLINE int exact_token(int position) const {
    int token = kNoToken;
    RDNA35_NO_UNROLL
    for (int i = 0; i < exact_count; ++i) {
      if (unsigned(position) < unsigned(exact[i].length)) token = exact[i].begin + position;
      position -= exact[i].length;
    }
    return token;
  }
};

// The sequence must have passed its checks.
Placement make_placement(const Sequence& sequence, Tiling tiling);

}  // namespace rdna35
