// Marks the rows of each sparse query block that are the fit's probes. An item is a run of blocks.
#pragma once

#include "core/methods/probed/probe_set.h"

namespace rdna35 {

struct PlacingJob {
  static constexpr int kRun = 128;

  Table<uint64_t> probe_rows = {};  // [0][sparse block]
  int probes = 0;

  int64_t items() const { return ceil_div(probe_rows.rows, kRun); }
};

template <class E>
struct Placing {
  using Engine = E;
  using Job = PlacingJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    const ProbePlaces places{unsigned(job.probe_rows.rows), unsigned(job.probes)};
    const int end = smaller((item + 1) * Job::kRun, job.probe_rows.rows);
    for (int block = item * Job::kRun + E::thread(); block < end; block += E::kThreads) {
      uint64_t rows = 0;
      for (unsigned stratum = block * places.probes / places.blocks;
           stratum * places.blocks < (block + 1u) * places.probes; ++stratum) {
        if (places.block(stratum) == block) rows |= uint64_t{1} << places.row(stratum);
      }
      *job.probe_rows(0, block) = rows;
    }
  }
};

}  // namespace rdna35
