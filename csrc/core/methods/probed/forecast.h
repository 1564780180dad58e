// The error that each probe would have at each of several budgets. An item is a few probes.
#pragma once

#include "core/methods/probed/tail_sketches.h"
#include "core/stages/risk_cut.h"
#include "core/stages/sinks.h"

namespace rdna35 {

// The budgets that are tried, as shares of the pairs that are not in every route anyway.
struct Levels {
  static constexpr int kCount = 16;

  RDNA35_INLINE static float share(int level) {
    const float root = (level + 1.0f) / (kCount + 1);
    return root * root;
  }
  RDNA35_INLINE static int pairs(float share, const RiskTable& risks, int head) {
    const int forced = risks.histogram_of(head).bins[RiskHistogram::kInfiniteBin];
    return risks.pairs() - int((1 - share) * (risks.pairs() - forced));
  }
};

struct ForecastJob {
  static constexpr int kRun = 8;  // probes in an item

  Heads heads;
  float log2_scale;
  ProbeSet probes;
  Sightings sightings;
  TailSketches sketches;
  Table<float> bias;
  RiskTable risks;
  Sinks sinks;
  Table<float> errors;  // [query head][level][probe], sketches; the last row is the result's own

  int64_t items() const { return int64_t{heads.queries} * kFitProbes / kRun; }
};

template <class E>
struct Forecast {
  using Engine = E;
  using Job = ForecastJob;
  static constexpr bool kWaitsForMemory = true;
  static constexpr int kProbes = Job::kRun, kBlocks = 64;  // at a time

  // For one probe and one key block, as shares of the true softmax.
  struct alignas(kAlignment) Term {
    float value;                      // the block's part of the result
    float value_change, mass_change;  // if it is left to the tail
    float rank;
  };
  struct Shared {
    Term terms[kBlocks][kProbes];
    ProbeSet::Total totals[kProbes];
    Blend cuts[Levels::kCount];
  };

  // A thread sums up one level of one probe.
  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    constexpr int kRuns = kFitProbes / kProbes, kOwned = kProbes * Levels::kCount / E::kThreads;
    const int head = item / kRuns, first_probe = item % kRuns * kProbes;
    prepare(job, head, first_probe, shared);
    Term sums[kOwned] = {};
    for (int first = 0; first < job.sightings.blocks.rows; first += kBlocks) {
      E::sync();
      RDNA35_UNROLL
      for (int start = 0; start < kBlocks * kProbes; start += E::kThreads) {
        const int block = (start + E::thread()) / kProbes, probe = (start + E::thread()) % kProbes;
        shared.terms[block][probe] =
            term(job, head, first_probe + probe, first + block, shared.totals[probe]);
      }
      E::sync();
      for (int i = 0; i < kOwned; ++i) add_terms(i * E::kThreads + E::thread(), shared, sums[i]);
    }

    for (int i = 0; i < kOwned; ++i) {
      const int index = i * E::kThreads + E::thread(), level = index / kProbes;
      const int probe = first_probe + index % kProbes;
      const bool exists = *job.probes.tokens(head, probe) != kNoToken;
      const Term& sum = sums[i];
      const float sparse = (sum.value + sum.value_change) / larger(1 + sum.mass_change, 1e-4f);
      job.errors(head, level)[probe] = exists ? sparse - sum.value : 0;
      if (level == 0) job.errors(head, Levels::kCount)[probe] = exists ? sum.value : 0;
    }
  }

 private:
  RDNA35_INLINE static void prepare(const Job& job, int head, int first_probe, Shared& shared) {
    for (int probe = E::thread(); probe < kProbes; probe += E::kThreads) {
      shared.totals[probe] = job.probes.template total<E>(head, first_probe + probe);
    }
    Blend cuts[Levels::kCount / E::kWaves];
    RDNA35_UNROLL
    for (int i = 0; i < Levels::kCount / E::kWaves; ++i) {
      const int pairs = Levels::pairs(Levels::share(i * E::kWaves + E::wave()), job.risks, head);
      cuts[i] = RiskCut<E>(job.risks.histogram_of(head), pairs)
                    .blend(job.sinks.template blend_width<E>(head));
    }
    RDNA35_UNROLL
    for (int i = 0; i < Levels::kCount / E::kWaves; ++i) {
      if (E::lane() == 0) shared.cuts[i * E::kWaves + E::wave()] = cuts[i];
    }
  }

  // It has no branch, so that the loads of several terms overlap.
  RDNA35_INLINE static Term term(const Job& job, int head, int probe, int block,
                                 ProbeSet::Total total) {
    const int key_head = job.heads.key_head_of(head);
    const int sparse = smaller(block, job.risks.ranks.columns - 1);
    const Sighting seen =
        job.sightings.blocks(head, smaller(block, job.sightings.blocks.rows - 1))[probe];
    const float* const means = job.sketches.means(key_head, probe & (job.sketches.means.rows - 1));
    const float tail_value =
        means[sparse] + *job.sketches.trusts(key_head) * *job.sketches.linear_terms(head, probe);
    const float tail_mass =
        total.share<E>(seen.mean_logit + job.bias(head)[sparse] * job.log2_scale);
    const float rank = job.risks.ranks(head, ProbePlaces{unsigned(job.risks.ranks.rows)}.block(
                                                 ProbePlaces::stratum(probe)))[sparse];
    const float unit = total.share<E>(seen.peak), value = unit * seen.value;
    return {block < job.sightings.blocks.rows ? value : 0,
            block == sparse ? tail_mass * tail_value - value : 0,
            block == sparse ? tail_mass - unit * seen.mass : 0, rank};
  }

  RDNA35_INLINE static void add_terms(int index, const Shared& shared, Term& sum) {
    constexpr int kInFlight = 8;
    const Blend blend = shared.cuts[index / kProbes];
    for (int first = 0; first < kBlocks; first += kInFlight) {
      RDNA35_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const Term term = shared.terms[first + i][index % kProbes];
        const float left_out = 1 - blend.exact_share(term.rank);
        sum.value += term.value;
        sum.value_change += left_out * term.value_change;
        sum.mass_change += left_out * term.mass_change;
      }
    }
  }
};

}  // namespace rdna35
