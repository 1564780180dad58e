// PISA's second launch: from the statistics to what the attention kernel reads.
//
// The first items choose each query block's exact blocks. There may be fewer of them than groups
// of query blocks, which bounds the memory for ranks. The others sum H-bar.
#pragma once

#include "core/jobs.h"
#include "core/kernels/selection.h"

namespace rdna35 {

template <class E>
struct Routing {
  using Engine = E;
  using Job = PisaJob;
  struct Shared {
    alignas(kAlignment) float queries[kMaxDim][kRouteRows];
  };

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    if (item >= job.route_slots) return sum_correction(job, item - job.route_slots);
    uint32_t* const ranks = job.ranks + int64_t{item} * kRouteRows * job.keys.sparse_blocks;
    const int groups = job.batch * job.query_heads * job.route_groups;
    for (int group = item; group < groups; group += job.route_slots) {
      const int head = group / job.route_groups, first = group % job.route_groups * kRouteRows;
      if (job.tail_tiles > 0 && first < job.queries.sparse_blocks) {
        rank_blocks(job, head, first, ranks, shared);
      }
      for (int row = E::wave(); row < kRouteRows; row += E::kWaves) {
        if (first + row < job.queries.blocks) {
          choose(job, head, first + row, ranks + row * job.keys.sparse_blocks);
        }
      }
    }
  }

 private:
  RDNA35_INLINE static float covariance_norm(const Job& job, int key_head, int block) {
    float square = 0;
    for (int slice = 0; slice < job.slices; ++slice) {
      RDNA35_UNROLL
      for (int wave = 0; wave < E::kWaves; ++wave) {
        square += job.square_part(key_head, slice * E::kWaves + wave)[block];
      }
    }
    return sqrtf(square);
  }

  // Ranks every key block for kRouteRows query blocks, by scale x q.k + log |H_j|, in base 2.
  RDNA35_INLINE static void rank_blocks(const Job& job, int head, int first, uint32_t* ranks,
                                        Shared& shared) {
    const int dim = job.q.dim, blocks = job.keys.sparse_blocks, key_head = job.key_head_of(head);
    for (int channel = E::thread(); channel < dim; channel += E::kThreads) {
      RDNA35_UNROLL
      for (int row = 0; row < kRouteRows; ++row) {
        const int block = smaller(first + row, job.queries.sparse_blocks - 1);
        shared.queries[channel][row] = job.query_mean(head, block)[channel];
      }
    }
    E::sync();
    for (int block = E::thread(); block < blocks; block += E::kThreads) {
      const bool empty = job.present[int64_t{key_head} * job.keys.blocks + block] == 0;
      const float bias = E::log2(covariance_norm(job, key_head, block) + 1e-5f);
      const float* const key = job.key_mean_channel(key_head, 0) + block;
      float dot[kRouteRows] = {};
      for (int chunk = 0; chunk < dim; chunk += kChunk) {
        RDNA35_UNROLL
        for (int i = 0; i < kChunk; ++i) {
          const float element = key[(chunk + i) * blocks];
          RDNA35_UNROLL
          for (int row = 0; row < kRouteRows; ++row) {
            dot[row] += shared.queries[chunk + i][row] * element;
          }
        }
      }
      RDNA35_UNROLL
      for (int row = 0; row < kRouteRows; ++row) {
        const uint32_t rank = rank_of<E>(dot[row] * job.log2_scale + bias);
        ranks[row * blocks + block] = empty ? kLowestRank : rank;
      }
    }
    E::sync();
  }

  // Writes one query block's route. A block with no token is never part of one.
  RDNA35_INLINE static void choose(const Job& job, int head, int block, const uint32_t* ranks) {
    const uint64_t* const present = job.present + int64_t{job.key_head_of(head)} * job.keys.blocks;
    const bool has_queries =
        job.queries.exact_count == 0 ||
        E::mask_of([&](int row) { return job.queries.token(block, row) != kNoToken; }) != 0;
    const bool dense = job.tail_tiles == 0 || block >= job.queries.sparse_blocks;
    const int ranked = dense ? 0 : job.keys.sparse_blocks;
    Selection<E> selection(ranks, ranked, dense ? 0 : job.exact_blocks);
    for (int word = 0; word < job.route_words; ++word) {
      const int first = word * 64, count = smaller(job.keys.blocks - first, 64);
      const uint64_t unranked = ~low_bits(larger(ranked - first, 0));
      const uint64_t route =
          (selection.winners(word) | unranked) &
          E::mask_of([&](int i) { return has_queries && i < count && present[first + i] != 0; });
      if (E::lane() == 0) job.route(head, block)[word] = route;
      if (!job.route_bytes) continue;
      const int64_t row = (int64_t{head} * job.queries.blocks + block) * job.keys.blocks;
      for (int i = E::lane(); i < count; i += E::kLanes) {
        job.route_bytes[row + first + i] = route >> i & 1;
      }
    }
  }

  // H-bar is stored as key tiles whose rows are V's channels, so that q H-bar is a score product.
  // No element exceeds the mean norm; scaling that to 2^14 keeps H-bar within fp16.
  RDNA35_INLINE static void sum_correction(const Job& job, int item) {
    const int runs = job.slices * kBlock * job.width / kCorrectionRun;
    const int head = item / runs, first = item % runs * kCorrectionRun, dim = job.k.dim;
    float norms = 0;
    int keys = 0;
    for (int block = E::lane(); block < job.keys.sparse_blocks; block += E::kLanes) {
      norms += covariance_norm(job, head, block);
      keys += E::popcount(job.present[int64_t{head} * job.keys.blocks + block]);
    }
    const float unit = fminf(fmaxf(E::wave_sum(norms), 0x1p-60f), 0x1p90f) * 0x1p-14f;
    keys = larger(E::wave_sum(keys), 1);
    if (first == 0 && E::thread() == 0) job.gain[head] = unit / keys;

    for (int i = first + E::thread(); i < first + kCorrectionRun; i += E::kThreads) {
      const int row = i / job.width, channel = i % job.width;
      float sum = 0;
      if (row < dim && channel < dim) {
        for (int chunk = 0; chunk < job.chunks; ++chunk) {
          sum += job.partial(head, chunk)[row * dim + channel];
        }
      }
      Bits16* const tile = job.summary_tile(head, 2 * job.tail_tiles + row / kBlock);
      tile[E::key_index(row % kBlock, channel, job.width)] = E::narrow(sum / unit);
    }
  }
};

}  // namespace rdna35
