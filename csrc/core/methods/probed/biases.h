// A block weighs more than its mean key says, by a factor that the probes have seen. Its geometric
// mean becomes the tail's bias. They have also seen any sink. A wave takes one key block of one
// query head.
#pragma once

#include "core/methods/probed/probe_set.h"
#include "core/stages/sinks.h"

namespace rdna35 {

struct BiasesJob {
  static constexpr int kRun = 8;  // blocks in an item

  Heads heads;
  float log2_scale;
  Table<uint64_t> present;
  ProbeSet probes;
  Sightings sightings;
  Table<float> bias;
  Sinks sinks;
  int runs = ceil_div(present.rows, kRun);

  int64_t items() const { return int64_t{heads.queries} * runs; }
};

template <class E>
struct Biases {
  using Engine = E;
  using Job = BiasesJob;
  struct Shared {
    ProbeSet::Total totals[kFitProbes];
    bool exists[kFitProbes];
  };

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const int head = item / job.runs, first = item % job.runs * Job::kRun;
    RDNA35_UNROLL
    for (int start = 0; start < kFitProbes; start += E::kThreads) {
      const int probe = start + E::thread();
      shared.totals[probe] = job.probes.template total<E>(head, probe);
      shared.exists[probe] = *job.probes.tokens(head, probe) != kNoToken;
    }
    E::sync();
    const int end = smaller(first + Job::kRun, job.present.rows);
    for (int block = first + E::wave(); block < end; block += E::kWaves) {
      survey(job, head, block, shared);
    }
  }

 private:
  // In base 2. Past this a single key rules the block, and the mean key is no guide to it.
  static constexpr float kLargestGap = 12;

  RDNA35_INLINE static void survey(const Job& job, int head, int block, const Shared& shared) {
    const float least = E::log2(E::popcount(*job.present(job.heads.key_head_of(head), block)));
    float gaps = 0, shares = 0;
    int count = 0;
    RDNA35_UNROLL
    for (int first = 0; first < kFitProbes; first += E::kLanes) {
      const int probe = first + E::lane();
      const Sighting seen = job.sightings.blocks(head, block)[probe];
      const float gap = seen.peak - seen.mean_logit + E::log2(seen.mass) - least;
      const float share = shared.totals[probe].template share<E>(seen.peak) * seen.mass;
      gaps += shared.exists[probe] ? fminf(fmaxf(gap, 0), kLargestGap) : 0;
      shares += shared.exists[probe] ? share : 0;
      count += shared.exists[probe];
    }
    const float probes = larger(E::wave_sum(count), 1);
    const float mean_gap = E::wave_sum(gaps) / probes, mean_share = E::wave_sum(shares) / probes;
    if (E::lane() != 0) return;
    job.bias(head)[block] = (least + mean_gap) / job.log2_scale;
    job.sinks.template nominate<E>(head, block, mean_share);
  }
};

}  // namespace rdna35
