// The tail, its correction and the exact blocks, in one softmax. An item is one query block.
#pragma once

#include "core/stages/rounded_attention.h"
#include "core/stages/route_tiles.h"
#include "core/stages/tail.h"

namespace rdna35 {

// The logarithm of each query's softmax denominator: [query head][row], in the order of the blocks.
struct RowMasses {
  float* data = nullptr;
  int rows = 0;  // 0 if they are not wanted
};

struct AttentionJob {
  AttentionJob(const Call& call, const PackedKeys& packed, const Routes& routes, const Output& out,
               const Tail& tail = {}, const Table<int>& head_order = {})
      : heads(call.heads),
        queries(call.queries),
        scale(call.scale),
        packed(packed),
        routes(routes),
        out(out),
        tail(tail),
        head_order(head_order),
        exact_blocks(queries.layout.blocks - queries.layout.sparse_blocks),
        sparse_blocks(queries.layout.sparse_blocks),
        exact_items(heads.queries * (queries.layout.blocks - queries.layout.sparse_blocks)) {}
  int64_t items() const { return int64_t{heads.queries} * queries.layout.blocks; }

  Heads heads;
  Blocks queries;
  Scale scale;
  PackedKeys packed;
  Routes routes;
  Output out;
  Tail tail;
  Table<int> head_order;
  Divisor exact_blocks, sparse_blocks;
  int exact_items;
  RowMasses masses, tail_masses;
  RoundedKeys rounded;    // if routes have blocks in 8 bits
  Table<uint16_t> ranks;  // if they blend
};

template <class E>
struct Attention {
  using Engine = E;
  using Job = AttentionJob;
  using Tiles = typename E::template Stream<RouteTiles<E>>;
  using Shared = typename Tiles::Shared;

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    // Exact queries see every key and take longest, so they start first.
    const bool exact = item < job.exact_items;
    const auto [turn, block] =
        exact ? job.exact_blocks.divide(item) : job.sparse_blocks.divide(item - job.exact_items);
    const int head = job.head_order ? E::uniform_load(job.head_order.data + turn) : turn;
    attend(job, head, exact ? job.queries.layout.sparse_blocks + block : block, shared);
  }

 private:
  RDNA35_INLINE static void store_masses(RowMasses masses, int head, int block,
                                         const Softmax<E>& softmax, Scale scale) {
    if (masses.rows == 0) return;
    const int first = block * kBlock;
    float* const to = masses.data + int64_t{head} * masses.rows + first;
    for_rows<E>([&](int r) {
      write_rows<E>(r, softmax.total_score(r) * scale.natural, [&](int row, float value) {
        if (row < masses.rows - first) to[row] = value;
      });
    });
  }

  // What a block needs is loaded while the one before it is multiplied. Returns a spare tile.
  RDNA35_INLINE static Bits16* add_rounded(const Job& job, int head, int block, int count,
                                           const typename E::Queries& queries, Tiles& earlier,
                                           Softmax<E>& softmax) {
    const int key_head = job.heads.key_head_of(head);
    typename E::WordReader list{&job.routes.rounded(head, block)->bits, count};
    RoundedBlock upcoming{list.next()};
    typename E::template Stream<RoundedTiles<E>> tiles(
        earlier,
        {job.rounded.all(key_head), {&job.routes.rounded(head, block)->bits, count}, count});
    const Steps* const all_steps = job.rounded.steps(key_head);
    Steps steps = E::uniform_load(all_steps + upcoming.key_block());
    RoundedAttention<E> rounded(softmax, queries, job.rounded.centres(key_head), job.scale.log2);
    for (int left = count; left > 0; --left) {
      rounded.add(
          tiles.next(), steps, upcoming.share(), [&] { tiles.refill(); },
          [&] {
            upcoming = {list.next()};
            steps = E::uniform_load(all_steps + upcoming.key_block());
          });
    }
    rounded.finish();
    return tiles.spare();
  }

  RDNA35_INLINE static void attend(const Job& job, int head, int block, Shared& shared) {
    const int key_head = job.heads.key_head_of(head);
    const RouteLength length = E::uniform_load(job.routes.lengths(head, block));
    const auto tokens = E::tokens([&](int row) { return job.queries.token(head, block, row); });
    const InputRows q = job.queries.rows(head);
    E::prefetch(q, tokens);
    const RouteReader<E> route(job.routes.bits(head, block), length.blend, job.ranks, head, block);
    const bool has_tail = route.blends() || (length.left_out > 0 && job.tail.summary.blocks > 0);
    Tiles tiles(shared, {has_tail ? job.tail.summary.all(key_head) : TileRun{},
                         job.packed.keys(key_head, 0), job.routes.halves(head, block),
                         job.routes.bits.columns, length.first, length.blocks});

    TailReader<E> tail(job.tail, route, head, key_head, block);
    if (has_tail) tail.prepare();
    const auto queries = E::load_queries(tiles.spare(), q, tokens);
    Softmax<E> softmax(job.scale.log2);
    if (has_tail) tail.add_to(softmax, queries, tiles, job.scale);
    store_masses(job.tail_masses, head, block, softmax, job.scale);

    const auto refill = [&] { tiles.refill(); };
    int key_block = length.after_plain;
    for (int taken = 0; taken < length.blocks; ++taken) {
      uint64_t keys = ~uint64_t{0};
      float log2_share = 0;
      if (__builtin_expect(taken >= length.plain, 0)) {
        key_block = route.next_from(key_block);
        keys = E::uniform_load(job.packed.present(key_head, key_block));
        log2_share = E::log2(route.exact_share(key_block++));
      }
      auto scores = E::scores(queries, tiles.next(), refill);
      keep_columns<E>(scores, keys);
      const auto weights = softmax.weights(scores, log2_share);
      softmax.add(weights, tiles.next(), refill);
    }

    Bits16* spare = tiles.spare();
    if constexpr (kRounds<E>) {
      if (length.rounded > 0)
        spare = add_rounded(job, head, block, length.rounded, queries, tiles, softmax);
    }
    store_masses(job.masses, head, block, softmax, job.scale);
    E::store(spare, rows_of(job.out, head), tokens, softmax.finish());
  }
};

}  // namespace rdna35
