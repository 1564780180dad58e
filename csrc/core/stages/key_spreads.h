// How far each sparse block's keys and values stray together: |H_j|^2 / n_j^2.
#pragma once

#include "core/stages/packed_keys.h"
#include "core/stages/summary.h"

namespace rdna35 {

struct KeySpreadsJob {
  static constexpr int kRun = 512;  // blocks in an item

  int heads;
  Table<uint64_t> present;
  Covariances covariances;
  Table<float> spreads;  // [key head][sparse block]

  int64_t items() const { return ceil_div(int64_t{heads} * spreads.rows, kRun); }

  template <class E>
  RDNA35_INLINE void find(int head, int block) const {
    const float keys = larger(E::popcount(*present(head, block)), 1);
    *spreads(head, block) = covariances.square(head, block, E::kWaves) / (keys * keys);
  }
};

template <class E>
struct KeySpreads {
  using Engine = E;
  using Job = KeySpreadsJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    const int blocks = job.spreads.rows, end = smaller((item + 1) * Job::kRun, job.heads * blocks);
    for (int i = item * Job::kRun + E::thread(); i < end; i += E::kThreads) {
      job.find<E>(i / blocks, i % blocks);
    }
  }
};

}  // namespace rdna35
