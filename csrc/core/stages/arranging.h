// Works out once which token sits in each row of each block. An item is a run of rows.
#pragma once

#include "core/host/arena.h"
#include "core/stages/placement.h"

namespace rdna35 {

struct ArrangingJob {
  static constexpr int kRun = 2 * kBlock;

  ArrangingJob(Arena& arena, const Placement& placement)
      : rows(placement.moves_tokens() ? placement.layout.blocks * kBlock : 0),
        tokens(rows > 0 ? arena.reserve<int>(rows) : nullptr),
        placement(placement) {}
  int64_t items() const { return ceil_div(rows, kRun); }

  BlockLayout layout() const {
    BlockLayout layout = placement.layout;
    layout.listed = tokens;
    return layout;
  }

  int rows;
  int* tokens;
  Placement placement;
};

template <class E>
struct Arranging {
  using Engine = E;
  using Job = ArrangingJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    const int end = smaller((item + 1) * Job::kRun, job.rows);
    for (int row = item * Job::kRun + E::thread(); row < end; row += E::kThreads) {
      job.tokens[row] = job.placement.token(row / kBlock, row % kBlock);
    }
  }
};

}  // namespace rdna35
