// The tail, its correction and the exact blocks, in one softmax. An item is one query block.
#pragma once

#include "core/stages/rounded_attention.h"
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

// The tiles that a query block reads, in order: the summary, K and V of each block in 16 bits, and
// then the blocks in 8. The engine pulls from this ahead of the arithmetic.
template <class E>
class RouteTiles {
 public:
  RDNA35_INLINE RouteTiles(TileRun summary, const Bits16* blocks, const uint32_t* route, int words,
                           TileRun rounded_blocks, RoundedWalk<E> rounded)
      : tile_(summary.first),
        left_(summary.count),
        blocks_(blocks),
        route_(route),
        last_(2 * words - 1),
        bits_(E::uniform_load(route)),
        upcoming_(E::uniform_load(route + 1)),
        rounded_blocks_(rounded_blocks),
        rounded_(rounded) {}

  RDNA35_INLINE const Bits16* next() {
    if (left_ == 0) {
      while (__builtin_expect(bits_ == 0, 0)) {
        if (half_ == last_) return next_rounded();
        bits_ = upcoming_;
        upcoming_ = E::uniform_load(route_ + smaller(++half_ + 1, last_));
      }
      tile_ = blocks_ + (half_ * 32 + E::lowest_bit(bits_)) * 2 * kTileSize;
      bits_ &= bits_ - 1;
      left_ = 2;
    }
    --left_;
    tile_ += kTileSize;
    return tile_ - kTileSize;
  }

  // Once the blocks in 16 bits have all been taken, this is the same as next().
  RDNA35_INLINE const Bits16* next_rounded() {
    if (rounded_.left() <= 0) return nullptr;
    return rounded_blocks_.first + rounded_.next().key_block() * rounded_blocks_.stride;
  }

 private:
  static constexpr unsigned kTileSize = kTileRows * E::kWidth;
  const Bits16* tile_;
  int left_;  // in the run that tile_ starts
  const Bits16* blocks_;
  const uint32_t* route_;
  unsigned last_, half_ = 0;
  uint32_t bits_, upcoming_;  // loading a half early hides its latency
  TileRun rounded_blocks_;
  RoundedWalk<E> rounded_;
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

  // What a block needs is loaded while the one before it is multiplied.
  RDNA35_INLINE static void add_rounded(const Job& job, int key_head, RoundedWalk<E> walk,
                                        const typename E::Queries& queries, Tiles& tiles,
                                        Softmax<E>& softmax) {
    const Steps* const all_steps = job.rounded.steps(key_head);
    Steps steps;
    float share;
    const auto look_ahead = [&] {
      const RoundedBlock block = walk.next();
      steps = E::uniform_load(all_steps + block.key_block());
      share = block.share();
    };
    const auto refill = [&] { tiles.refill(tiles.source().next_rounded()); };
    int left = walk.left();
    look_ahead();
    RoundedAttention<E> rounded(softmax, queries, job.rounded.centres(key_head), job.scale.log2);
    for (; left > 0; --left) rounded.add(tiles.next(), steps, share, refill, look_ahead);
    rounded.finish();
  }

  RDNA35_INLINE static void attend(const Job& job, int head, int block, Shared& shared) {
    const int key_head = job.heads.key_head_of(head);
    const RouteReader<E> route(job.routes, job.ranks, head, block);
    const RouteLength& length = *job.routes.lengths(head, block);
    RoundedWalk<E> rounded(job.routes.rounded(head, block),
                           kRounds<E> ? E::uniform_load(&length.rounded) : 0);
    const bool has_tail =
        route.blends() || (E::uniform_load(&length.left_out) > 0 && job.tail.summary.blocks > 0);
    Tiles tiles(shared, {has_tail ? job.tail.summary.all(key_head) : TileRun{},
                         job.packed.keys(key_head, 0), job.routes.halves(head, block),
                         job.routes.bits.columns, job.rounded.all(key_head), rounded});

    const auto tokens = E::tokens([&](int row) { return job.queries.token(head, block, row); });
    TailReader<E> tail(job.tail, route, head, key_head, block);
    if (has_tail) tail.prepare();
    const auto queries = E::load_queries(tiles.spare(), job.queries.rows(head), tokens);
    Softmax<E> softmax(job.scale.log2);
    if (has_tail) tail.add_to(softmax, queries, tiles, job.scale);
    store_masses(job.tail_masses, head, block, softmax, job.scale);

    const auto refill = [&] { tiles.refill(); };
    const int blocks = E::uniform_load(&length.blocks);
    // So many need no looking up.
    const int plain = route.blends() ? 0 : E::uniform_load(&length.full);
    int key_block = route.blends() ? 0 : E::uniform_load(&length.first_ragged);
    for (int taken = 0; taken < blocks; ++taken) {
      uint64_t keys = ~uint64_t{0};
      float log2_share = 0;
      if (__builtin_expect(taken >= plain, 0)) {
        key_block = route.next_from(key_block);
        keys = E::uniform_load(job.packed.present(key_head, key_block));
        log2_share = E::log2(route.exact_share(key_block++));
      }
      auto scores = E::scores(queries, tiles.next(), refill);
      keep_columns<E>(scores, keys);
      const auto weights = softmax.weights(scores, log2_share);
      softmax.add(weights, tiles.next(), refill);
    }

    if constexpr (kRounds<E>) {
      if (rounded.left() > 0) add_rounded(job, key_head, rounded, queries, tiles, softmax);
    }
    store_masses(job.masses, head, block, softmax, job.scale);
    E::store(tiles.spare(), rows_of(job.out, head), tokens, softmax.finish());
  }
};

}  // namespace rdna35
