// Attention within each block of 64 tokens. An item is one block of one head.
#pragma once

#include "core/jobs.h"
#include "core/kernels/softmax.h"

namespace rdna35 {

template <class E>
struct BlockDiagonal {
  using Engine = E;
  using Job = BlockDiagonalJob;
  struct Shared {
    alignas(E::kTileAlignment) Bits16 tiles[2 + E::kStagingTiles][kBlock * E::kWidth];
  };

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    // Heads vary fastest: in [B, T, H, D] memory neighbouring items then read the same pages.
    const int head = item % job.query_heads, position = item / job.query_heads;
    const int batch = position / job.blocks, first = position % job.blocks * kBlock;
    const int length = smaller(static_cast<int>(job.q.tokens) - first, kBlock);
    const auto tokens = E::tokens([&](int row) { return row < length ? first + row : kNoToken; });
    Bits16* const keys = shared.tiles[0];
    Bits16* const values = keys + kBlock * E::kWidth;
    Bits16* const staging = values + kBlock * E::kWidth;

    E::template gather_keys<E::kWidth>(keys, rows_of(job.k, batch, head / job.group), tokens);
    E::template gather_values<E::kWidth>(values, rows_of(job.v, batch, head / job.group), tokens);
    const auto queries = E::load_queries(staging, rows_of(job.q, batch, head), tokens);
    E::await_gathers();

    auto scores = E::scores(queries, keys);
    keep_columns<E>(scores, low_bits(length));
    if (job.causal) {
      for_elements<E, kBlock>([&](int r, int e) {
        scores.at(r, e) = column_of<E>(e) > E::row(r) ? E::splat(-kInfinity) : scores.at(r, e);
      });
    }
    Softmax<E> softmax(job.log2_scale);
    softmax.add(softmax.weights(scores), values);
    E::store(staging, rows_of(job.out, batch, head), tokens, softmax.finish());
  }
};

}  // namespace rdna35
