// The sketch of the value that the tail gives a block: its mean, plus the probe's linear term.
#pragma once

#include "core/methods/probed/probe_set.h"
#include "core/methods/probed/sketch.h"
#include "core/stages/tail.h"

namespace rdna35 {

struct TailSketches {
  TailSketches(Arena& arena, const Call& call, const ProbeSet& probes)
      : means(arena, call.heads.keys, sketch_directions(call.width),
              call.keys.layout.sparse_blocks),
        linear_terms(arena, call.heads.queries, probes.count),
        trusts(arena, call.heads.keys, 1) {}

  Table<float> means;         // [key head][probe % rows][sparse block]
  Table<float> linear_terms;  // [query head][probe]
  Table<float> trusts;        // [key head], which those are to be multiplied by
};

// An item is a run of one key head's blocks.
struct MeanSketchesJob {
  static constexpr int kRun = 16;

  int heads;
  Table<float> value_means;
  Table<float> sketches;
  int runs = ceil_div(value_means.rows, kRun);

  int64_t items() const { return int64_t{heads} * runs; }
};

template <class E>
struct MeanSketches {
  using Engine = E;
  using Job = MeanSketchesJob;
  static constexpr int kRun = Job::kRun, kDirections = sketch_directions(E::kWidth);
  struct Shared {
    float values[kDirections][kRun + 1];
  };

  // The fast Walsh-Hadamard transform gives every direction at once.
  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const int head = item / job.runs, first = item % job.runs * kRun;
    const int blocks = smaller(job.value_means.rows - first, kRun);
    for (int i = E::thread(); i < kDirections * kRun; i += E::kThreads) {
      const int channel = i % kDirections, block = i / kDirections;
      const bool exists = block < blocks && channel < E::kWidth;
      shared.values[channel][block] = exists ? job.value_means(head, first + block)[channel] : 0;
    }
    for (int step = 1; step < kDirections; step *= 2) {
      E::sync();
      for (int i = E::thread(); i < kDirections / 2 * kRun; i += E::kThreads) {
        const int pair = i / kRun, low = pair + (pair & -step), block = i % kRun;
        const float a = shared.values[low][block], b = shared.values[low + step][block];
        shared.values[low][block] = a + b;
        shared.values[low + step][block] = a - b;
      }
    }
    E::sync();
    for (int i = E::thread(); i < kDirections * kRun; i += E::kThreads) {
      const int direction = i / kRun, block = i % kRun;
      if (block < blocks)
        job.sketches(head, direction)[first + block] = shared.values[direction][block];
    }
  }
};

// An item is 64 probes.
struct LinearSketchesJob {
  Heads heads;
  Input queries;
  float scale;
  Summary summary;
  Table<int> probe_tokens;
  Table<float> sketches;

  int64_t items() const { return int64_t{heads.queries} * probe_tokens.rows / kQueryRows; }
};

template <class E>
struct LinearSketches {
  using Engine = E;
  using Job = LinearSketchesJob;
  using Tiles = typename E::template Stream<TileRuns>;
  using Shared = typename Tiles::Shared;

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    const unsigned runs = job.probe_tokens.rows / kQueryRows;
    const int head = item / runs, first = item % runs * kQueryRows;
    const int key_head = job.heads.key_head_of(head);
    Tiles tiles(shared, {job.summary.all_first_order(key_head)});
    const auto tokens = E::tokens([&](int row) { return *job.probe_tokens(head, first + row); });
    const auto queries = E::load_queries(tiles.spare(), rows_of(job.queries, head), tokens);
    const Correction& correction = *job.summary.corrections(key_head);

    typename E::Real sum[E::kRows] = {};
    for (int slice = 0; slice < kSlices<E>; ++slice) {
      auto term = E::scores(queries, tiles.next(), [&] { tiles.refill(); });
      const RowSketch<E, kSlice> sketch(first, slice * kSlice);
      for_rows<E>([&](int r) {
        sum[r] += sketch(term, r) *
                  damped<E>(term, r, job.scale * correction.gain, correction.damping[slice]);
      });
    }
    for_rows<E>([&](int r) {
      write_rows<E>(r, sum[r],
                    [&](int row, float value) { *job.sketches(head, first + row) = value; });
    });
  }
};

}  // namespace rdna35
