// Dense attention for the probes. An item takes 64 of them through one chunk of the key blocks. It
// reads k and v where they lie, so it can run beside the statistics, and in 16 bits.
#pragma once

#include "core/methods/probed/probe_set.h"
#include "core/methods/probed/sketch.h"
#include "core/tile/softmax.h"

namespace rdna35 {

// With sightings these are the fit's probes, whose tokens it writes. Without, it reads them.
struct ProbesJob {
  ProbesJob(const Call& call, const ProbeSet& probes, const Sightings& sightings = {})
      : heads(call.heads),
        queries(call.queries),
        keys(call.keys),
        values(call.values),
        log2_scale(call.scale.log2),
        probes(probes),
        sightings(sightings) {}
  int64_t items() const {
    return int64_t{heads.queries} * probes.chunks * (probes.count / kQueryRows);
  }

  Heads heads;
  Blocks queries, keys;
  Input values;
  float log2_scale;
  ProbeSet probes;
  Sightings sightings;
};

template <class E>
struct Probes {
  using Engine = E;
  using Job = ProbesJob;
  using Real = typename E::Real;
  struct Stage {
    alignas(E::kTileAlignment) Bits16 keys[kTileRows * E::kWidth];
    Bits16 values[kTileRows * E::kWidth];
  };
  struct Shared {
    Stage stages[1 + E::kAsyncGathers];
  };

  // Items go in the order of KeyStatistics'.
  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const ProbeSet& probes = job.probes;
    const int runs = probes.count / kQueryRows, first_probe = item % runs * kQueryRows;
    const int head = item / runs % probes.heads, chunk = item / runs / probes.heads;
    const int key_head = job.heads.key_head_of(head), first = chunk * probes.chunk_blocks;
    const int end = smaller(first + probes.chunk_blocks, job.keys.layout.blocks);
    const InputRows k = job.keys.rows(key_head), v = rows_of(job.values, key_head);
    TokenWalk<E> walk(job.keys, key_head, first);
    const auto tokens = E::tokens([&](int row) { return token(job, head, first_probe + row); });
    const auto gather = [&](int block) {
      Stage& stage = shared.stages[block & E::kAsyncGathers];
      const auto keys = walk.next();
      E::template gather_keys<E::kWidth>(stage.keys, k, keys);
      E::template gather_values<E::kWidth>(stage.values, v, keys);
    };
    if (E::kAsyncGathers) gather(first);
    Bits16* const staging = shared.stages[~first & E::kAsyncGathers].keys;
    const auto queries = E::load_queries(staging, job.queries.rows(head), tokens);
    if (job.sightings.blocks && chunk == 0) describe(job, head, first_probe, queries);

    Softmax<E> softmax(job.log2_scale);
    Witness witness(job, head, first_probe);
    for (int block = first; block < end; ++block) {
      if (!E::kAsyncGathers) {
        E::sync();
        gather(block);
      }
      const uint64_t keys = job.keys.template present<E>(key_head, block);
      E::await_gathers();
      const Stage& stage = shared.stages[block & E::kAsyncGathers];
      auto scores = E::scores(queries, stage.keys, [&] {
        if (E::kAsyncGathers && block + 1 < end) gather(block + 1);
      });
      witness.see_scores(scores, keys);
      keep_columns<E>(scores, keys);
      Real earlier_peak[E::kRows], mass[E::kRows] = {};
      for_rows<E>([&](int r) { earlier_peak[r] = softmax.peak(r); });
      const auto weights = softmax.weights(scores, mass);
      softmax.add(weights, stage.values, [&] { witness.see_weights(softmax, earlier_peak, mass); });
      witness.see_sum(block, softmax);
    }

    for_rows<E>([&](int r) {
      write_rows<E>(r, softmax.total_score(r) * job.log2_scale, [&](int row, float mass) {
        probes.log2_masses(head, first_probe + row)[chunk] = mass;
      });
    });
    auto& result = softmax.finish();
    witness.see_result(result, job.sightings.results(head, chunk) + first_probe);
    store_floats<E, E::kWidth>(result, probes.results(head, first_probe) + chunk * E::kWidth,
                               probes.results.columns);
  }

 private:
  RDNA35_INLINE static int token(const Job& job, int head, int probe) {
    if (!job.sightings.blocks) return *job.probes.tokens(head, probe);
    const ProbePlaces places{unsigned(job.queries.layout.sparse_blocks),
                             unsigned(job.probes.count)};
    const unsigned stratum = places.stratum(probe);
    return job.queries.layout.token(places.block(stratum), places.row(stratum));
  }

  RDNA35_INLINE static void describe(const Job& job, int head, int first_probe,
                                     const typename E::Queries& queries) {
    for (int probe = first_probe + E::thread(); probe < first_probe + kQueryRows;
         probe += E::kThreads) {
      *job.probes.tokens(head, probe) = token(job, head, probe);
    }
    float* const to = job.sightings.query_squares(head, first_probe);
    auto rows = E::widen(queries);
    Real square[E::kRows] = {};
    for_elements<E, E::kWidth>([&](int r, int e) { square[r] += rows.at(r, e) * rows.at(r, e); });
    for_rows<E>([&](int r) {
      write_rows<E>(r, E::row_sum(square[r]), [&](int row, float value) { to[row] = value; });
    });
  }

  // Writes the sightings, if the job wants them.
  class Witness {
   public:
    RDNA35_INLINE Witness(const Job& job, int head, int first_probe)
        : wanted_(job.sightings.blocks),
          sightings_(wanted_ ? job.sightings.blocks(head) + first_probe : nullptr),
          probes_(job.probes.count),
          log2_scale_(job.log2_scale),
          sketch_(first_probe) {}

    RDNA35_INLINE void see_scores(Fragment<E, kTileRows>& scores, uint64_t keys) {
      if (!wanted_) return;
      Real sum[E::kRows] = {};  // an absent key scores zero
      for_elements<E, kTileRows>([&](int r, int e) { sum[r] += scores.at(r, e); });
      const float factor =
          ~keys ? log2_scale_ / larger(E::popcount(keys), 1) : log2_scale_ / kTileRows;
      for_rows<E>([&](int r) { mean_logit_[r] = E::row_sum(sum[r]) * factor; });
    }

    RDNA35_INLINE void see_weights(const Softmax<E>& softmax, const Real (&earlier_peak)[E::kRows],
                                   const Real (&mass)[E::kRows]) {
      if (!wanted_) return;
      for_rows<E>([&](int r) {
        sum_[r] *= E::exp2((earlier_peak[r] - softmax.peak(r)) * log2_scale_);
        mass_[r] = E::row_sum(mass[r]);
      });
    }

    // The block's part of the values is what the running sum has gained.
    RDNA35_INLINE void see_sum(int block, Softmax<E>& softmax) {
      if (!wanted_) return;
      Sighting* const to = sightings_ + block * probes_;
      for_rows<E>([&](int r) {
        const Real sum = sketch_(softmax.sum(), r);
        const Real peak = softmax.peak(r) * log2_scale_;
        const Real value = sum - sum_[r];
        write_rows<E>(r, peak, [&](int row, float row_peak) {
          to[unsigned(row)] = {E::of_row(mean_logit_[r], row), row_peak, E::of_row(mass_[r], row),
                               E::of_row(value, row)};
        });
        sum_[r] = sum;
      });
    }

    RDNA35_INLINE void see_result(Fragment<E, E::kWidth>& result, float* to) const {
      if (!wanted_) return;
      for_rows<E>([&](int r) {
        write_rows<E>(r, sketch_(result, r), [&](int row, float value) { to[row] = value; });
      });
    }

   private:
    bool wanted_;
    Sighting* sightings_;
    int probes_;
    float log2_scale_;
    RowSketch<E, E::kWidth> sketch_;
    Real sum_[E::kRows] = {};  // the sketch of the softmax's, before this block
    Real mean_logit_[E::kRows] = {}, mass_[E::kRows] = {};
  };
};

}  // namespace rdna35
