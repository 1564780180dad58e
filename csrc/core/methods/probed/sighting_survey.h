// What all of a head's probes together say of each key block. A wave takes one key block of one
// query head.
//
// A block weighs more than its mean key says, by a factor that the probes have seen. Its geometric
// mean becomes the tail's bias. They have also seen any sink, and what 8 bits would do.
#pragma once

#include "core/methods/probed/damage.h"
#include "core/stages/sinks.h"

namespace rdna35 {

struct SightingSurveyJob {
  static constexpr int kRun = 8;  // blocks in an item

  Heads heads;
  Scale scale;
  Table<uint64_t> present;
  ProbeSet probes;
  Sightings sightings;
  Table<float> bias;
  Sinks sinks;
  Table<float> captures;  // [query head][key block]: the share of attention that it wins by far
  Table<Steps> steps;     // if blocks may be rounded
  Table<float> damage;    // then [query head][sparse block], relative to the head's result
  int runs = ceil_div(present.rows, kRun);

  int64_t items() const { return int64_t{heads.queries} * runs; }
};

template <class E>
struct SightingSurvey {
  using Engine = E;
  using Job = SightingSurveyJob;
  struct Shared {
    ProbeFacts probes[kFitProbes];
  };

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const int head = item / job.runs, first = item % job.runs * Job::kRun;
    for (int probe = E::thread(); probe < job.probes.count; probe += E::kThreads) {
      shared.probes[probe] = facts_of(job, head, probe);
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
  // Past this, a change of 1% in the input moves that key's weight by a third.
  static constexpr float kCapturingGap = 48;

  RDNA35_INLINE static ProbeFacts facts_of(const Job& job, int head, int probe) {
    ProbeFacts facts{job.probes.template total<E>(head, probe), 0,
                     *job.sightings.query_squares(head, probe)};
    if (*job.probes.tokens(head, probe) == kNoToken) facts.total.inverse = 0;
    RDNA35_UNROLL
    for (int chunk = 0; chunk < ProbeSet::kMaxChunks; ++chunk) {
      facts.result += facts.total.template share<E>(job.probes.log2_mass(head, probe, chunk)) *
                      job.sightings.results(head, chunk)[probe];
    }
    return facts;
  }

  RDNA35_INLINE static void survey(const Job& job, int head, int block, const Shared& shared) {
    const int key_head = job.heads.key_head_of(head);
    const float least = E::log2(E::popcount(*job.present(key_head, block)));
    const bool rounded = kRounds<E> && block < job.steps.rows;
    Damage<E> damage(rounded ? *job.steps(key_head, block) : Steps{}, job.scale.natural);
    float gaps = 0, shares = 0, captures = 0;
    int count = 0;
    for_probes<E>(job.probes.count, [&](int index) {
      const ProbeFacts probe = shared.probes[index];
      const Sighting seen = job.sightings.blocks(head, block)[index];
      const float gap = seen.peak - seen.mean_logit + E::log2(seen.mass) - least;
      const float unit = probe.total.template share<E>(seen.peak);
      gaps += probe.exists() ? fminf(fmaxf(gap, 0), kLargestGap) : 0;
      const float share = probe.exists() ? unit * seen.mass : 0;
      shares += share;
      captures += gap > kCapturingGap ? share : 0;
      count += probe.exists();
      if (kRounds<E>) damage.add(probe, seen, unit);
    });
    const float probes = larger(E::wave_sum(count), 1);
    const float mean_gap = E::wave_sum(gaps) / probes, mean_share = E::wave_sum(shares) / probes;
    const float mean_capture = E::wave_sum(captures) / probes;
    const float relative_damage = damage.relative();
    if (E::lane() != 0) return;
    job.bias(head)[block] = (least + mean_gap) / job.scale.log2;
    *job.captures(head, block) = mean_capture;
    job.sinks.template nominate<E>(head, block, mean_share);
    if (rounded) *job.damage(head, block) = relative_damage;
  }
};

}  // namespace rdna35
