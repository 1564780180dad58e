// The squared error that 8 bits would do to a head, as its probes foresee it for one key block.
//
// Noise on a logit moves the result towards that key's value, or away from it. Noise on the values
// averages out over as many keys as share the block's mass.
#pragma once

#include "core/methods/probed/probe_set.h"
#include "core/stages/rounded_keys.h"

namespace rdna35 {

// What is known of a probe once it has seen every key.
struct alignas(kAlignment) ProbeFacts {
  ProbeSet::Total total;  // which gives no share to anything if the probe has no token
  float result, query_square;

  RDNA35_INLINE bool exists() const { return total.inverse != 0; }
};

template <class E>
class Damage {
 public:
  RDNA35_INLINE Damage(Steps steps, float scale) {
    const float logit_step = steps.keys * scale;
    logit_noise_ = kLogitNoise / kRotationGain * logit_step * logit_step;
    for (int slice = 0; kRounds<E> && slice < kSlices<E>; ++slice) {
      value_noise_ += kSlice * kValueNoise * steps.values[slice] * steps.values[slice];
    }
  }

  // `unit` is the share of the probe's softmax that a weight of 1 has in the sighting.
  RDNA35_INLINE void add(ProbeFacts probe, Sighting seen, float unit) {
    const float mass = unit * seen.mass, value = unit * seen.value;
    const float pull = value - mass * probe.result, noise = probe.query_square * logit_noise_;
    // If logits are normal, this is the sum of the squares of the keys' shares in the block.
    const float excess = seen.mass * E::exp2(smaller(seen.peak - seen.mean_logit, 100.0f));
    const float unevenness = fminf(excess * excess / (kBlock * kBlock * kBlock), 1);
    // The last term is for noise so large that another key could win.
    damage_ += (noise + kWeightNoise) * pull * pull + value_noise_ * unevenness * mass * mass +
               noise * noise * value * value;
    results_ += probe.result * probe.result;
  }

  // [wave] To the squares of the probes' results.
  RDNA35_INLINE float relative() const { return E::wave_sum(damage_) / E::wave_sum(results_); }

 private:
  // Variances, in squared steps. A query's own rounding adds about half as much as a key's.
  static constexpr float kValueNoise = 1.0f / 12, kLogitNoise = 1.5f / 12;
  static constexpr float kWeightNoise = 0.005f * 0.005f;  // relative, which is like a logit's

  float logit_noise_, value_noise_ = 0, damage_ = 0, results_ = 0;
};

}  // namespace rdna35
