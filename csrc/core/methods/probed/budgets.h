// Chooses each head's budget from its forecast. An item is a head.
#pragma once

#include "core/methods/probed/forecast.h"

namespace rdna35 {

struct BudgetsJob {
  Heads heads;
  float tolerance;
  float price;  // the share of the blocks that an error of one tolerance is worth
  Table<float> errors;
  RiskTable risks;
  Sinks sinks;
  Table<float> key_spreads;  // [key head][sparse block], infinite for outliers
  Table<float> captures;     // see SightingSurveyJob
  Table<uint32_t> budgets;   // [query head], in pairs of blocks
  Table<Blend> cuts;         // [query head], where that budget runs out

  int64_t items() const { return risks.pools; }
};

template <class E>
struct Budgets {
  using Engine = E;
  using Job = BudgetsJob;
  using Errors = float[Levels::kCount];  // in tolerances
  struct Shared {
    Errors errors;
  };

  RDNA35_INLINE static void run(const Job& job, int head, Shared& shared) {
    const float* const results = job.errors(head, Levels::kCount);
    const float inverse = 1 / moments(job, results, 1).sum;
    // Where a few rows hold most of the result, the probes can miss the worst. Behind a sink they
    // can even miss them all, so that sets a least share, and chosen_share() takes over the doubt.
    const float unevenness = 8 * moments(job, results, inverse).sum_of_squares;
    const float severity = job.sinks.template severity<E>(head);
    const float doubt = 1 + unevenness * unevenness * (1 - severity);
    const float least = fmaxf(severity / 2, share_for_outliers(job, head));
    RDNA35_UNROLL
    for (int first = 0; first < Levels::kCount; first += E::kWaves) {
      const Moments error = moments(job, job.errors(head, first + E::wave()), inverse);
      const float square = error.sum + sqrtf(error.sum_of_squares);  // and its standard error
      if (E::lane() == 0) shared.errors[first + E::wave()] = sqrtf(doubt * square) / job.tolerance;
    }
    E::sync();
    if (E::wave() != 0) return;
    const float share = fmaxf(chosen_share(job, shared.errors, severity), least);
    // Most of a dense call is not worth an error. This reaches 1 without a jump.
    const float stretched = fminf(share + fmaxf(share - 0.5f, 0) / 2, 1);
    const int pairs = Levels::pairs(stretched, job.risks, head);
    const Blend cut =
        RiskCut(job.risks.histogram_of(head), pairs).blend(job.sinks.template blend_width<E>(head));
    if (E::lane() != 0) return;
    *job.budgets(head) = pairs;
    *job.cuts(head) = pairs < job.risks.pairs() ? cut : Blend::none();
  }

 private:
  struct Moments {
    float sum, sum_of_squares;
  };

  // Of the probes' squares, times `factor`.
  RDNA35_INLINE static Moments moments(const Job& job, const float* sketches, float factor) {
    Moments moments{};
    for_probes<E>(job.errors.columns, [&](int probe) {
      const float sketch = sketches[probe], square = sketch * sketch * factor;
      moments.sum += square;
      moments.sum_of_squares += square * square;
    });
    return {E::wave_sum(moments.sum), E::wave_sum(moments.sum_of_squares)};
  }

  // Where massive keys capture many rows, their values hide the other rows' errors. A row that they
  // only just capture also has an error that jumps with the input, which guidance would amplify.
  RDNA35_INLINE static float share_for_outliers(const Job& job, int head) {
    const int key_head = job.heads.key_head_of(head);
    float captured = 0;
    for (int block = E::lane(); block < job.key_spreads.rows; block += E::kLanes) {
      const float capture = *job.captures(head, block);
      captured += *job.key_spreads(key_head, block) == kInfinity ? capture : 0;
    }
    return 4 * E::wave_sum(captured);
  }

  // Behind a sink a probe or two make the forecast, and a share that followed them would jump with
  // the input. So it is the mean over a range of forecasts, from 2^-4 to 2^7 times this one at
  // most.
  RDNA35_INLINE static float chosen_share(const Job& job, const Errors& errors, float severity) {
    constexpr int kTrials = 16;
    constexpr float kLowest = -4, kHighest = 7;
    float sum = 0;
    for (int trial = E::lane(); trial < kTrials; trial += E::kLanes) {
      const float octaves = kLowest + (trial + 0.5f) * ((kHighest - kLowest) / kTrials);
      const float factor = E::exp2(severity * octaves);
      sum += fmaxf(least_share(errors, factor), worthwhile_share(errors, factor * job.price));
    }
    return E::wave_sum(sum) / kTrials;
  }

  // That stays within the tolerance. It comes down from dense attention until a level fails, as a
  // NaN does.
  RDNA35_INLINE static float least_share(const Errors& errors, float factor) {
    float passed = 1, margin = 0;
    for (int level = Levels::kCount - 1; level >= 0; --level) {
      const float share = Levels::share(level), error = factor * errors[level];
      const float excess = error * error - 1;
      if (!(excess <= 0)) return passed - (passed - share) * fmaxf(margin / (margin + excess), 0);
      passed = share;
      margin = -excess;
    }
    return passed;
  }

  // Pictures gain most if every head buys blocks until they no longer lower its error at one price.
  // The minimum is soft, so that the share moves smoothly with the input.
  RDNA35_INLINE static float worthwhile_share(const Errors& errors, float price) {
    constexpr float kSharpness = 12;
    float sum = 0, weights = 0;
    RDNA35_UNROLL
    for (int level = 0; level < Levels::kCount; ++level) {
      const float cost = Levels::share(level) + price * errors[level];
      const float weight = E::exp2(-kSharpness * E::log2(cost));
      sum += weight * Levels::share(level);
      weights += weight;
    }
    return sum / weights;
  }
};

}  // namespace rdna35
