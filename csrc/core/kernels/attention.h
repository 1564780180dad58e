// PISA's last launch: the tail, its first-order correction and the exact blocks, in one softmax.
// An item is one query block of one head.
#pragma once

#include "core/jobs.h"
#include "core/kernels/softmax.h"

namespace rdna35 {

// Walks the set bits of a route.
template <class E>
class RouteCursor {
 public:
  static constexpr int kEnd = -1;

  RDNA35_INLINE RouteCursor(const uint64_t* route, int words)
      : route_(route), words_(words), bits_(E::uniform_load(route)) {}

  RDNA35_INLINE int next() {
    while (bits_ == 0) {
      if (word_ + 1 == words_) return kEnd;
      bits_ = E::uniform_load(route_ + ++word_);
    }
    const int block = word_ * 64 + E::lowest_bit(bits_);
    bits_ &= bits_ - 1;
    return block;
  }

 private:
  const uint64_t* route_;
  int words_, word_ = 0;
  uint64_t bits_;
};

// The tiles that a query block reads, in order: the head's summary, then K and V of each exact
// block. The engine pulls from this ahead of the arithmetic.
template <class E>
struct TileOrder {
  static constexpr int kTileSize = kBlock * E::kWidth;
  const Bits16* run;  // the next `run_length` tiles follow each other in memory
  int run_length;
  const Bits16* blocks;
  RouteCursor<E> cursor;

  // Null after the last tile.
  RDNA35_INLINE const Bits16* next() {
    if (run_length == 0) {
      const int block = cursor.next();
      if (block == RouteCursor<E>::kEnd) return nullptr;
      run = blocks + int64_t{block} * 2 * kTileSize;
      run_length = 2;
    }
    --run_length;
    run += kTileSize;
    return run - kTileSize;
  }
};

template <class E>
struct Attention {
  using Engine = E;
  using Job = PisaJob;
  using Shared = typename E::Ring;
  static constexpr int kSlices = (E::kWidth + kBlock - 1) / kBlock;

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    // Exact queries see every key and take longest, so they start first.
    const int sparse_blocks = job.queries.sparse_blocks;
    const int exact_blocks = job.queries.blocks - sparse_blocks;
    const int exact_items = job.batch * job.query_heads * exact_blocks;
    const bool exact = item < exact_items;
    const int index = exact ? item : item - exact_items;
    const int head = index / (exact ? exact_blocks : sparse_blocks);
    const int block = exact ? sparse_blocks + index % exact_blocks : index % sparse_blocks;
    attend(job, head, block, exact ? 0 : job.tail_tiles, shared);
  }

 private:
  RDNA35_INLINE static void attend(const Job& job, int head, int block, int tail_tiles,
                                   Shared& shared) {
    const int64_t key_head = job.key_head_of(head);
    const uint64_t* const route = job.route(head, block);
    RouteCursor<E> cursor(route, job.route_words);
    typename E::template Stream<TileOrder<E>> tiles(
        shared, {job.summary_tile(key_head, 0), tail_tiles > 0 ? 2 * tail_tiles + kSlices : 0,
                 job.key_tile(key_head, 0), cursor});

    const int batch = head / job.query_heads, local_head = head % job.query_heads;
    const auto tokens = E::tokens([&](int row) { return job.queries.token(block, row); });
    const auto queries = E::load_queries(tiles.spare(), rows_of(job.q, batch, local_head), tokens);
    Softmax<E> softmax(job.log2_scale);

    for (int tile = 0; tile < tail_tiles; ++tile) {
      const uint64_t unkept = ~E::uniform_load(route + tile);
      const float* const bias = job.tail_bias + (key_head * tail_tiles + tile) * kBlock;
      auto scores = E::scores(queries, tiles.next());
      E::add_to_columns(scores, bias);
      keep_columns<E>(scores, unkept);
      const auto weights = softmax.weights(scores);
      softmax.add(weights, tiles.next());
    }
    if (tail_tiles > 0) {
      const float factor = job.scale * E::uniform_load(job.gain + key_head);
      RDNA35_UNROLL
      for (int slice = 0; slice < kSlices; ++slice) {
        auto correction = E::scores(queries, tiles.next());
        softmax.shift_values(slice, correction, factor);
      }
    }
    const uint64_t* const present = job.present + key_head * job.keys.blocks;
    for (int kept = cursor.next(); kept != cursor.kEnd; kept = cursor.next()) {
      const uint64_t keys = E::uniform_load(present + kept);
      auto scores = E::scores(queries, tiles.next());
      keep_columns<E>(scores, keys);
      const auto weights = softmax.weights(scores);
      softmax.add(weights, tiles.next());
    }
    E::store(tiles.spare(), rows_of(job.out, batch, local_head), tokens, softmax.finish());
  }
};

}  // namespace rdna35
