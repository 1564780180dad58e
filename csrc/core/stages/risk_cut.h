// The bin of a histogram in which a budget runs out. A thread finds it by itself.
#pragma once

#include "core/stages/blend.h"
#include "core/stages/risk_table.h"

namespace rdna35 {

class RiskCut {
 public:
  RDNA35_INLINE RiskCut(const RiskHistogram& histogram, int wanted) {
    constexpr int kRun = RiskHistogram::kRun;
    const int first = last_bin<RiskHistogram::kBins / kRun>(histogram.runs, wanted) * kRun;
    bin_ = first + last_bin<kRun>(histogram.bins + first, wanted);
    const uint32_t count = larger<uint32_t>(histogram.bins[bin_], 1);
    chance_ = uint32_t(wanted) == count ? kCertain : kCertain * wanted / count;
  }

  // What is left is spread evenly over the pairs in the last bin.
  RDNA35_INLINE bool keeps(int rank, uint32_t pair) const {
    const int bin = rank / kRanksInBin;
    const float draw = scrambled(pair) >> 8;
    return bin > bin_ || (bin == bin_ && draw < chance_);
  }

  // Pairs become exact over so many bins above the cut. In place of the draw, this takes the last
  // bin's pairs to be spread evenly over its ranks.
  RDNA35_INLINE Blend blend(float bins) const {
    const float height = bin_ + 1 - chance_ / kCertain - 0.5f / kRanksInBin;
    return {-height / bins, 1 / (bins * kRanksInBin)};
  }

 private:
  static constexpr float kCertain = 0x1p24f;

  // Takes whole bins from the top while `wanted` lasts, and returns the one that it cannot exceed.
  template <int Bins>
  RDNA35_INLINE static int last_bin(const uint32_t* counts, int& wanted) {
    int bin = Bins - 1, above = 0, reaching = 0;
    RDNA35_UNROLL
    for (int i = Bins - 1; i > 0; --i) {
      reaching += static_cast<const uint32_t*>(__builtin_assume_aligned(counts, kAlignment))[i];
      above = reaching < wanted ? reaching : above;
      bin -= reaching < wanted;
    }
    wanted -= above;
    return bin;
  }

  int bin_;
  float chance_;
};

}  // namespace rdna35
