// A block that holds a massive token is unlike anything that the probes have seen. Its spread
// becomes infinite, which makes all its pairs exact. A wave takes one head.
#pragma once

#include "core/stages/key_spreads.h"
#include "core/stages/query_statistics.h"

namespace rdna35 {

// `spreads` has one column, or a part from each wave. Returns the share that the other blocks have
// in the sum of the spreads' roots.
template <class E>
RDNA35_INLINE float mark_outliers(const Table<float>& spreads, int head) {
  constexpr int kRounds = 3;
  constexpr float kTimesTheMean = 8;
  const auto for_blocks = [&](auto visit) {
    const int parts = smaller(spreads.columns, E::kWaves);
    for (int block = E::lane(); block < spreads.rows; block += E::kLanes) {
      float spread = 0;
      for (int part = 0; part < parts; ++part) spread += spreads(head, block)[part];
      visit(block, spread);
    }
  };
  // The largest can hide the others, so the mean is taken again without them.
  float limit = kInfinity;
  for (int round = 0; round < kRounds; ++round) {
    float sum = 0;
    int count = 0;
    for_blocks([&](int, float spread) {
      if (!(spread > 0 && spread <= limit)) return;
      sum += spread;
      ++count;
    });
    limit = kTimesTheMean * E::wave_sum(sum) / larger(E::wave_sum(count), 1);
  }
  float usual = 0, all = 0;
  for_blocks([&](int block, float spread) {
    if (spread > limit) *spreads(head, block) = kInfinity;
    usual += spread > limit ? 0 : sqrtf(spread);
    all += sqrtf(spread);
  });
  return E::wave_sum(usual) / E::wave_sum(all);
}

struct QueryOutliersJob {
  int heads;
  QuerySpreads spreads;

  int64_t items() const { return ceil_div(heads, kMaxWaves); }
};

template <class E>
struct QueryOutliers {
  using Engine = E;
  using Job = QueryOutliersJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    for_waves<E>(item, job.heads, [&](int head) { mark_outliers<E>(job.spreads.parts, head); });
  }
};

// It finds the spreads too, and an item is a head.
struct KeyOutliersJob {
  KeySpreadsJob keys;
  // [key head]. Outlying keys spoil H-bar for the others; this is how much of its term is to be
  // used.
  Table<float> trusts;

  int64_t items() const { return keys.heads; }
};

template <class E>
struct KeyOutliers {
  using Engine = E;
  using Job = KeyOutliersJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int head, Shared&) {
    for (int block = E::thread(); block < job.keys.spreads.rows; block += E::kThreads) {
      job.keys.template find<E>(head, block);
    }
    E::sync();
    if (E::wave() != 0) return;
    const float root = fminf(2 * mark_outliers<E>(job.keys.spreads, head), 1);
    if (E::lane() == 0) *job.trusts(head) = root * root;
  }
};

}  // namespace rdna35
