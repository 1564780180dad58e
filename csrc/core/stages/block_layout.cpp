#include "core/stages/block_layout.h"

#include <algorithm>

namespace rdna35 {
namespace {

// Writes the union of `ranges`, cut off at `tokens`, as sorted spans. Returns how many.
int merge(std::vector<TokenRange> ranges, int tokens, BlockLayout::Span* spans) {
  std::ranges::sort(ranges, {}, &TokenRange::begin);
  int count = 0, covered = 0;
  for (const TokenRange& range : ranges) {
    const int begin = std::max(static_cast<int>(range.begin), covered);
    const int end = std::min(static_cast<int>(range.end), tokens);
    if (begin >= end) continue;
    spans[count++] = {begin, end - begin};
    covered = end;
  }
  return count;
}

int total_length(const BlockLayout::Span* spans, int count) {
  int total = 0;
  for (int i = 0; i < count; ++i) total += spans[i].length;
  return total;
}

BlockLayout::Slab slab_of(int depth, const BlockLayout& layout) {
  const int side = depth == 1 ? layout.tiling.side : layout.tiling.side / 2;
  return {depth, side, depth * side * layout.width, depth * side, depth * (layout.height % side)};
}

}  // namespace

BlockLayout make_block_layout(const Sequence& sequence, Tiling tiling) {
  const int tokens = sequence.tokens;
  BlockLayout layout{};
  std::vector<TokenRange> taken = sequence.exact_ranges;
  if (const auto& grid = sequence.grid; !grid.empty()) {
    layout.tiling = tiling;
    layout.frames = grid.size() == 3 ? grid[0] : 1;
    layout.width = grid.end()[-1];
    layout.height = grid.end()[-2];
    layout.grid.begin = sequence.grid_start.value_or(0);
    layout.grid.length = layout.frames * layout.height * layout.width;
    constexpr int kFrames = BlockLayout::Slab::kFrames;
    layout.slab_tokens = kFrames * layout.height * layout.width;
    layout.slab = slab_of(kFrames, layout);
    layout.last_slab = slab_of(layout.frames % kFrames, layout);
    taken.push_back({layout.grid.begin, layout.grid.begin + layout.grid.length});
  }
  layout.exact_count = merge(sequence.exact_ranges, tokens, layout.exact);
  layout.taken_count = merge(taken, tokens, layout.taken);
  layout.loose_tokens = tokens - total_length(layout.taken, layout.taken_count);
  layout.grid_has_gaps = tokens - layout.loose_tokens <
                         layout.grid.length + total_length(layout.exact, layout.exact_count);
  layout.grid_blocks = ceil_div(layout.grid.length, kBlock);
  layout.sparse_blocks = layout.grid_blocks + ceil_div(layout.loose_tokens, kBlock);
  layout.blocks =
      layout.sparse_blocks + ceil_div(total_length(layout.exact, layout.exact_count), kBlock);
  return layout;
}

int aligned_blocks(const BlockLayout& queries, const BlockLayout& keys) {
  return queries.loose_tokens == keys.loose_tokens ? keys.sparse_blocks : keys.grid_blocks;
}

}  // namespace rdna35
