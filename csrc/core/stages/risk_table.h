// Each pair of a sparse query block and a sparse key block, ranked by the error of leaving it to
// the tail. The heads of a pool spend one budget together.
#pragma once

#include "core/stages/blocks.h"
#include "core/stages/table.h"

namespace rdna35 {

// A rank is the first 16 bits of a risk: its exponent, and eight bits more. A bin has only three.
inline constexpr int kRanksInBin = 32;

// How many of a pool's risks fall in each bin, and in each run of bins.
struct alignas(kAlignment) RiskHistogram {
  static constexpr int kBins = 2048, kRun = 32;
  static constexpr int kInfiniteBin = 2040;  // the highest in use
  uint32_t bins[kBins], runs[kBins / kRun];
};

struct RiskTable {
  RiskTable(Arena& arena, const Call& call, int pool_heads)
      : pool_heads(pool_heads),
        pools(call.heads.queries / pool_heads),
        ranks(arena, call.heads.queries, call.queries.layout.sparse_blocks,
              call.keys.layout.sparse_blocks),
        histograms(arena, pools, 1) {}

  // In one head.
  RDNA35_ON_HOST_TOO RDNA35_INLINE int pairs() const { return ranks.rows * ranks.columns; }
  RDNA35_INLINE RiskHistogram& histogram_of(int head) const {
    return *histograms(head / pool_heads);
  }

  int pool_heads, pools;
  Table<uint16_t> ranks;            // [query head][sparse block][sparse key block]
  Table<RiskHistogram> histograms;  // [pool]; must be cleared before Risks runs
};

}  // namespace rdna35
