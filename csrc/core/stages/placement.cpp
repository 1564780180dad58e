#include "core/stages/placement.h"

#include <algorithm>

namespace rdna35 {
namespace {

// Writes the union of `ranges`, cut off at `tokens`, as sorted spans. Returns how many.
int merge(std::vector<TokenRange> ranges, int tokens, Placement::Span* spans) {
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

int total_length(const Placement::Span* spans, int count) {
  int total = 0;
  for (int i = 0; i < count; ++i) total += spans[i].length;
  return total;
}

Placement::Slab slab_of(int depth, const Placement& placement) {
  const int side = depth == 1 ? placement.tiling.side : placement.tiling.side / 2;
  return {depth, side, depth * side * placement.width, depth * side,
          depth * (placement.height % side)};
}

}  // namespace

Placement make_placement(const Sequence& sequence, Tiling tiling) {
  const int tokens = sequence.tokens;
  Placement placement{};
  BlockLayout& layout = placement.layout;
  std::vector<TokenRange> taken = sequence.exact_ranges;
  if (const auto& grid = sequence.grid; !grid.empty()) {
    placement.tiling = tiling;
    placement.frames = grid.size() == 3 ? grid[0] : 1;
    placement.width = grid.end()[-1];
    placement.height = grid.end()[-2];
    placement.grid.begin = sequence.grid_start.value_or(0);
    placement.grid.length = placement.frames * placement.height * placement.width;
    constexpr int kFrames = Placement::Slab::kFrames;
    placement.slab_tokens = kFrames * placement.height * placement.width;
    placement.slab = slab_of(kFrames, placement);
    placement.last_slab = slab_of(placement.frames % kFrames, placement);
    taken.push_back({placement.grid.begin, placement.grid.begin + placement.grid.length});
  }
  placement.exact_count = merge(sequence.exact_ranges, tokens, placement.exact);
  placement.taken_count = merge(taken, tokens, placement.taken);
  layout.grid_tokens = placement.grid.length;
  layout.loose_tokens = tokens - total_length(placement.taken, placement.taken_count);
  layout.grid_has_gaps =
      tokens - layout.loose_tokens <
      placement.grid.length + total_length(placement.exact, placement.exact_count);
  layout.grid_blocks = ceil_div(placement.grid.length, kBlock);
  layout.sparse_blocks = layout.grid_blocks + ceil_div(layout.loose_tokens, kBlock);
  layout.blocks =
      layout.sparse_blocks + ceil_div(total_length(placement.exact, placement.exact_count), kBlock);
  return placement;
}

}  // namespace rdna35
