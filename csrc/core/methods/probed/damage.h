// The squared error that 8 bits would do to a head, as its probes foresee it for each key block. A
// wave takes one key block of one query head.
//
// Noise on a logit moves the result towards that key's value, or away from it. Noise on the values
// averages out over as many keys as share the block's mass.
#pragma once

#include "core/methods/probed/probe_set.h"
#include "core/stages/rounded_keys.h"

namespace rdna35 {

struct DamageJob {
  static constexpr int kRun = 8;  // blocks in an item

  Heads heads;
  float scale;
  ProbeSet probes;
  Sightings sightings;
  RoundedKeys rounded;
  Table<float> damage;  // [query head][sparse block], relative to the head's result
  int runs = ceil_div(damage.rows, kRun);

  int64_t items() const { return int64_t{heads.queries} * runs; }
};

template <class E>
struct Damage {
  using Engine = E;
  using Job = DamageJob;
  struct alignas(kAlignment) Probe {
    ProbeSet::Total total;
    float result, query_square;
  };
  struct Shared {
    Probe probes[kFitProbes];
  };

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    if constexpr (kRounds<E>) {
      const int head = item / job.runs, first = item % job.runs * Job::kRun;
      RDNA35_UNROLL
      for (int start = 0; start < kFitProbes; start += E::kThreads) {
        shared.probes[start + E::thread()] = probe(job, head, start + E::thread());
      }
      E::sync();
      const int end = smaller(first + Job::kRun, job.damage.rows);
      for (int block = first + E::wave(); block < end; block += E::kWaves) {
        foresee(job, head, block, shared);
      }
    }
  }

 private:
  // Variances, in squared steps. A query's own rounding adds about half as much as a key's.
  static constexpr float kValueNoise = 1.0f / 12, kLogitNoise = 1.5f / 12;
  static constexpr float kWeightNoise = 0.005f * 0.005f;  // relative, which is like a logit's

  // A probe with no token weighs nothing.
  RDNA35_INLINE static Probe probe(const Job& job, int head, int index) {
    Probe probe{job.probes.template total<E>(head, index), 0,
                *job.sightings.query_squares(head, index)};
    if (*job.probes.tokens(head, index) == kNoToken) probe.total.inverse = 0;
    RDNA35_UNROLL
    for (int chunk = 0; chunk < ProbeSet::kMaxChunks; ++chunk) {
      probe.result += probe.total.template share<E>(job.probes.log2_mass(head, index, chunk)) *
                      job.sightings.results(head, chunk)[index];
    }
    return probe;
  }

  RDNA35_INLINE static void foresee(const Job& job, int head, int block, const Shared& shared) {
    const Steps steps = *job.rounded.steps(job.heads.key_head_of(head), block);
    const float logit_step = steps.keys * job.scale;
    const float logit_noise = kLogitNoise / kRotationGain * logit_step * logit_step;
    float value_noise = 0;
    for (int slice = 0; slice < kSlices<E>; ++slice) {
      value_noise += kSlice * kValueNoise * steps.values[slice] * steps.values[slice];
    }
    float damage = 0, results = 0;
    RDNA35_UNROLL
    for (int first = 0; first < kFitProbes; first += E::kLanes) {
      const Probe probe = shared.probes[first + E::lane()];
      const Sighting seen = job.sightings.blocks(head, block)[first + E::lane()];
      const float unit = probe.total.template share<E>(seen.peak);
      const float mass = unit * seen.mass, value = unit * seen.value;
      const float pull = value - mass * probe.result, noise = probe.query_square * logit_noise;
      // If logits are normal, this is the sum of the squares of the keys' shares in the block.
      const float excess = seen.mass * E::exp2(smaller(seen.peak - seen.mean_logit, 100.0f));
      const float unevenness = fminf(excess * excess / (kBlock * kBlock * kBlock), 1);
      // The last term is for noise so large that another key could win.
      damage += (noise + kWeightNoise) * pull * pull + value_noise * unevenness * mass * mass +
                noise * noise * value * value;
      results += probe.result * probe.result;
    }
    damage = E::wave_sum(damage) / E::wave_sum(results);
    if (E::lane() == 0) *job.damage(head, block) = damage;
  }
};

}  // namespace rdna35
