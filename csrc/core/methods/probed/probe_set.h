// Probes are queries that see every key. Some of each head choose its budget and train its fit;
// others, for a report, check the result.
#pragma once

#include "core/stages/blocks.h"
#include "core/stages/table.h"

namespace rdna35 {

// A long head has kFitProbes. A short one would pay more for them than for the blocks that they
// save.
inline constexpr int kFitProbes = 256, kShortFitProbes = 128, kLeastLongBlocks = 192;
// With fewer sparse blocks, probing costs what it could save.
inline constexpr int kLeastProbedBlocks = 48;

// Where the fit's probes are. Each run of 64 is spread over all the sparse blocks.
struct ProbePlaces {
  RDNA35_INLINE int block(unsigned stratum) const {
    return (stratum * blocks + stratum * 40503 % blocks) / probes;
  }
  RDNA35_INLINE int row(unsigned stratum) const {
    return (27 * stratum + (scrambled(block(stratum)) >> 26)) % kBlock;
  }
  RDNA35_INLINE unsigned stratum(int probe) const {
    return probe % kQueryRows * (probes / kQueryRows) + probe / kQueryRows;
  }

  unsigned blocks, probes;
};

struct ProbeSet {
  ProbeSet(Arena& arena, const Call& call, int count)
      : heads(call.heads.queries),
        count(count),
        chunks(count <= 2 * kFitProbes ? kMaxChunks : 2),
        chunk_blocks(ceil_div(call.keys.layout.blocks, chunks)),
        width(call.width),
        tokens(arena, heads, count),
        log2_masses(arena, heads, count, chunks),
        results(arena, heads, count, chunks * call.width) {}

  // Any chunk may be asked for, so that loops over them unroll and their loads overlap.
  RDNA35_INLINE float log2_mass(int head, int probe, int chunk) const {
    const float mass = log2_masses(head, probe)[smaller(chunk, chunks - 1)];
    return chunk < chunks ? mass : -kInfinity;
  }

  // Weighs anything whose log2 mass is known against all of a probe's keys.
  struct Total {
    float top, inverse;
    template <class E>
    RDNA35_INLINE float share(float log2_mass) const {
      return E::exp2(log2_mass - top) * inverse;
    }
  };
  template <class E>
  RDNA35_INLINE Total total(int head, int probe) const {
    float top = kLowestScore, sum = 0;
    RDNA35_UNROLL
    for (int chunk = 0; chunk < kMaxChunks; ++chunk)
      top = larger(top, log2_mass(head, probe, chunk));
    RDNA35_UNROLL
    for (int chunk = 0; chunk < kMaxChunks; ++chunk)
      sum += E::exp2(log2_mass(head, probe, chunk) - top);
    return {top, 1 / larger(sum, 1.0f)};
  }

  // There are few probes, so the keys are shared out to make enough workgroups.
  static constexpr int kMaxChunks = 7;
  static_assert(kMaxChunks * (kMaxChunks - 1) < kLeastProbedBlocks, "no chunk may be empty");

  int heads, count, chunks, chunk_blocks, width;
  Table<int> tokens;         // [query head][probe], or kNoToken
  Table<float> log2_masses;  // [query head][probe][chunk]
  Table<float> results;      // [query head][probe][chunk, channel]
};

// Calls visit(probe) for this lane's share of so many of the fit's probes. It unrolls, so that
// loads overlap.
template <class E, class Visit>
RDNA35_INLINE void for_probes(int count, Visit visit) {
  RDNA35_NO_UNROLL
  for (int first = 0; first < count; first += kShortFitProbes) {
    RDNA35_UNROLL
    for (int i = 0; i < kShortFitProbes; i += E::kLanes) visit(first + i + E::lane());
  }
}

// The heads whose budget is every pair. They need no fit.
struct DenseHeads {
  Table<uint32_t> budgets = {};  // [query head]; without it, no head is
  uint32_t all_pairs = 0;

  RDNA35_INLINE bool has(int head) const { return budgets && *budgets(head) == all_pairs; }
};

// A probe's dense result, joined from its chunks.
template <class E>
class ExactResult {
 public:
  RDNA35_INLINE ExactResult(const ProbeSet& probes, int head, int probe) {
    const ProbeSet::Total total = probes.total<E>(head, probe);
    RDNA35_UNROLL
    for (int chunk = 0; chunk < ProbeSet::kMaxChunks; ++chunk) {
      shares_[chunk] = total.share<E>(probes.log2_mass(head, probe, chunk));
      parts_[chunk] =
          probes.results(head, probe) + smaller(chunk, probes.chunks - 1) * probes.width;
    }
  }

  RDNA35_INLINE float operator[](unsigned channel) const {
    float sum = 0;
    RDNA35_UNROLL
    for (int chunk = 0; chunk < ProbeSet::kMaxChunks; ++chunk)
      sum += shares_[chunk] * parts_[chunk][channel];
    return sum;
  }

 private:
  float shares_[ProbeSet::kMaxChunks];
  const float* parts_[ProbeSet::kMaxChunks];
};

// What a probe of the fit found in one key block. Logits are in base 2.
struct alignas(kAlignment) Sighting {
  float mean_logit;
  float peak;   // the logit that has weight 1 in the next two
  float mass;   // the sum of the weights
  float value;  // the sketch of the weighted sum of the values
};

struct Sightings {
  Sightings() = default;
  Sightings(Arena& arena, const Call& call, const ProbeSet& probes)
      : blocks(arena, probes.heads, call.keys.layout.blocks, probes.count),
        results(arena, probes.heads, probes.chunks, probes.count),
        query_squares(arena, probes.heads, probes.count) {}

  Table<Sighting> blocks;      // [query head][key block][probe]
  Table<float> results;        // [query head][chunk][probe], the sketch of the probe's result there
  Table<float> query_squares;  // [query head][probe]
};

}  // namespace rdna35
