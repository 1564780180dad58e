// What a query block takes from the key blocks outside its route: one term of the softmax for each,
// and a correction to their values.
#pragma once

#include "core/stages/route_reader.h"
#include "core/stages/summary.h"
#include "core/tile/softmax.h"

namespace rdna35 {

// What the score of a block's mean key lacks of log(the block's mass) / scale.
struct TailBias {
  enum class Each { kKeyHead, kQueryHead, kQueryBlock };

  TailBias() = default;
  TailBias(Arena& arena, const Call& call, const Summary& summary, Each each)
      : each(each),
        table(arena, each == Each::kKeyHead ? call.heads.keys : call.heads.queries,
              each == Each::kQueryBlock ? call.queries.layout.sparse_blocks : 1,
              summary.mean_tiles * kTileRows) {}

  // A number for each key block.
  RDNA35_INLINE const float* of(int query_head, int key_head, int query_block) const {
    return table(each == Each::kKeyHead ? key_head : query_head,
                 each == Each::kQueryBlock ? query_block : 0);
  }

  Each each = Each::kKeyHead;
  Table<float> table;
};

// The sums of a least-squares fit, in fixed point. They cannot overflow within kMaxTokens.
struct Gain {
  static constexpr float kOne = 0x1p13f, kLimit = 8;
  uint32_t products, squares;

  // Without evidence it is 1.
  RDNA35_INLINE float slope() const {
    constexpr float kPrior = kOne / 4;
    return smaller(larger((int(products) + kPrior) / (int(squares) + kPrior), 0.0f), 3.0f);
  }
};

struct Tail {
  // What the tail's values gain.
  enum class Term {
    kLinear,    // q H-bar
    kDamped,    // trust x damp(q H-bar)
    kRecentred  // offset + gain x damp(q H-bar - origin)
  };

  Summary summary = {};  // without one, blocks outside a route count for nothing
  TailBias bias = {};
  Term term = Term::kLinear;
  Table<float> origins = {}, offsets = {};  // [query head][sparse block][channel]
  Table<Gain> gains = {};                   // [query head][slice]
  Table<float> trusts = {};                 // [key head]
};

// What each row of a slice of q H-bar is to be multiplied by. That is `factor`, until the term
// saturates: under sharp attention a linear one overshoots.
template <class E>
RDNA35_INLINE typename E::Real damped(Fragment<E, kSlice>& term, int r, float factor,
                                      float damping) {
  typename E::Real square{};
  RDNA35_UNROLL
  for (int e = 0; e < kSlice / E::kColumnSplit; ++e) square += term.at(r, e) * term.at(r, e);
  return factor * E::rsqrt(1.0f + damping * (E::row_sum(square) * factor * factor));
}

template <class E>
class TailReader {
 public:
  RDNA35_INLINE TailReader(const Tail& tail, const RouteReader<E>& route, int head, int key_head,
                           int block)
      : tail_(tail), route_(route), head_(head), key_head_(key_head), block_(block) {}

  // Starts the first loads.
  RDNA35_INLINE void prepare() { load_bias(0); }

  // The stream must yield the head's whole summary next.
  template <class Tiles>
  RDNA35_INLINE void add_to(Softmax<E>& softmax, const typename E::Queries& queries, Tiles& tiles,
                            Scale scale) {
    const Summary& summary = tail_.summary;
    const Correction& correction = *summary.corrections(key_head_);
    const float factor = scale.natural * E::uniform_load(&correction.gain);
    const auto refill = [&] { tiles.refill(); };
    for (int tile = 0; tile < summary.mean_tiles; ++tile) {
      const Extent extent{.keys = summary.blocks - tile * kTileRows};
      auto scores = E::scores(queries, tiles.next(), refill, extent);
      route_.exclude(routed_, tile, extent.keys, scale, bias_);
      E::add_to_columns(scores, bias_.owned);
      const auto weights = softmax.weights(scores);
      load_bias(smaller(tile + 1, summary.mean_tiles - 1));
      softmax.add(weights, tiles.next(), refill, extent);
    }

    RDNA35_UNROLL
    for (int slice = 0; slice < kSlices<E>; ++slice) {
      Columns<E> origin{}, offset{};
      float gain = tail_.trusts ? E::uniform_load(tail_.trusts(key_head_)) : 1;
      if (tail_.term == Tail::Term::kRecentred) {
        origin = columns_of(tail_.origins(head_, block_) + slice * kSlice);
        offset = columns_of(tail_.offsets(head_, block_) + slice * kSlice);
        gain = Gain{E::uniform_load(&tail_.gains(head_, slice)->products),
                    E::uniform_load(&tail_.gains(head_, slice)->squares)}
                   .slope();
      }
      const float damping = E::uniform_load(correction.damping + slice);
      auto term = E::scores(queries, tiles.next(), refill);
      if (tail_.term == Tail::Term::kRecentred) {
        for (float& value : origin.owned) value = -value;
        E::add_to_columns(term, origin.owned);
      }
      typename E::Real factors[E::kRows];
      for_rows<E>([&](int r) {
        factors[r] = tail_.term == Tail::Term::kLinear ? E::splat(factor)
                                                       : gain * damped<E>(term, r, factor, damping);
      });
      if (tail_.term == Tail::Term::kRecentred) {
        for_elements<E, kSlice>([&](int r, int e) { term.at(r, e) *= factors[r]; });
        for_rows<E>([&](int r) { factors[r] = E::splat(1); });
        E::add_to_columns(term, offset.owned);
      }
      softmax.shift_values(slice, term, factors);
    }
  }

 private:
  RDNA35_INLINE static Columns<E> columns_of(const float* row) {
    return columns<E>([&](int, int column) { return row[column]; });
  }

  RDNA35_INLINE void load_bias(int tile) {
    bias_ = columns_of(tail_.bias.of(head_, key_head_, block_) + tile * kTileRows);
    routed_ = route_.load(tile);
  }

  const Tail& tail_;
  const RouteReader<E>& route_;
  int head_, key_head_, block_;
  Columns<E> bias_ = {};  // of the next tile, as is `routed_`
  typename RouteReader<E>::Run routed_ = {};
};

}  // namespace rdna35
