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

  int64_t items() const { return int64_t{heads.queries} * probes.count / kRun; }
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
    Blend cuts[Levels::kCount];
  };

  // A thread sums up one level of one probe.
  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    constexpr int kOwned = kProbes * Levels::kCount / E::kThreads;
    const unsigned runs = job.probes.count / kProbes;
    const int head = item / runs, first_probe = item % runs * kProbes;
    find_cuts(job, head, shared);
    // A thread makes the terms of one probe, unless it has to make them all.
    constexpr int kMine = ceil_div(kProbes, E::kThreads), kApart = ceil_div(E::kThreads, kProbes);
    Probe probes[kMine];
    for (int i = 0; i < kMine; ++i)
      probes[i] = probe_of(job, head, first_probe + i + E::thread() % kProbes);

    const int blocks = job.sightings.blocks.rows;
    Term sums[kOwned] = {};
    for (int first = 0; first < blocks; first += kBlocks) {
      if (first > 0) E::sync();
      RDNA35_UNROLL
      for (int start = 0; start < kBlocks; start += kApart) {
        const int block = start + E::thread() / kProbes;
        for (int i = 0; i < kMine; ++i) {
          shared.terms[block][i + E::thread() % kProbes] =
              term(job, head, probes[i], first + block);
        }
      }
      E::sync();
      for (int i = 0; i < kOwned; ++i) {
        add_terms(i * E::kThreads + E::thread(), smaller(blocks - first, kBlocks), shared, sums[i]);
      }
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
  struct Probe {
    ProbeSet::Total total;
    float linear_term;
    const Sighting* sightings;
    const float* means;
    const uint16_t* ranks;
  };

  RDNA35_INLINE static void find_cuts(const Job& job, int head, Shared& shared) {
    const float width = job.sinks.template blend_width<E>(head);
    for (int level = E::thread(); level < Levels::kCount; level += E::kThreads) {
      const int pairs = Levels::pairs(Levels::share(level), job.risks, head);
      shared.cuts[level] = RiskCut(job.risks.histogram_of(head), pairs).blend(width);
    }
  }

  RDNA35_INLINE static Probe probe_of(const Job& job, int head, int probe) {
    const int key_head = job.heads.key_head_of(head);
    const ProbePlaces places{unsigned(job.risks.ranks.rows), unsigned(job.probes.count)};
    return {job.probes.template total<E>(head, probe),
            *job.sketches.trusts(key_head) * *job.sketches.linear_terms(head, probe),
            job.sightings.blocks(head) + probe,
            job.sketches.means(key_head, probe & (job.sketches.means.rows - 1)),
            job.risks.ranks(head, places.block(places.stratum(probe)))};
  }

  // It has no branch, so that the loads of several terms overlap.
  RDNA35_INLINE static Term term(const Job& job, int head, const Probe& probe, unsigned block) {
    const unsigned blocks = job.sightings.blocks.rows;
    const unsigned sparse = smaller<unsigned>(block, job.risks.ranks.columns - 1);
    const Sighting seen = probe.sightings[smaller(block, blocks - 1) * job.probes.count];
    const float tail_value = probe.means[sparse] + probe.linear_term;
    const float tail_mass =
        probe.total.template share<E>(seen.mean_logit + job.bias(head)[sparse] * job.log2_scale);
    const float unit = probe.total.template share<E>(seen.peak), value = unit * seen.value;
    return {block < blocks ? value : 0, block == sparse ? tail_mass * tail_value - value : 0,
            block == sparse ? tail_mass - unit * seen.mass : 0, float(probe.ranks[sparse])};
  }

  RDNA35_INLINE static void add_terms(int index, int blocks, const Shared& shared, Term& sum) {
    constexpr int kInFlight = 8;
    const Blend blend = shared.cuts[index / kProbes];
    for (int first = 0; first < blocks; first += kInFlight) {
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
