// A sink is a key that takes much of most queries' attention. How much decides what the other
// blocks matter to a query, and a mean key cannot tell, so the risks take that block's true mass.
#pragma once

#include "core/stages/blocks.h"
#include "core/stages/table.h"
#include "core/tile/softmax.h"

namespace rdna35 {

// At most one block for each query head.
struct Sinks {
  static constexpr int kNone = -1;

  // `share` is the block's mean share of the softmax.
  template <class E>
  RDNA35_INLINE void nominate(int head, int block, float share) const {
    if (share > kLeastShare)
      E::atomic_max(best(head), (E::float_bits(share) & ~kBlockBits) | block);
  }
  template <class E>
  RDNA35_INLINE int block(int head) const {
    const uint32_t winner = best ? E::uniform_load(best(head)) : 0;
    return winner ? int(winner & kBlockBits) : kNone;
  }

  // From 0 to 1, and large only if the sink takes nearly all attention. A few rows then hold the
  // error, and the probes may have missed them.
  template <class E>
  RDNA35_INLINE float severity(int head) const {
    const float share = E::from_bits(E::uniform_load(best(head)) & ~kBlockBits);
    return share * share * share * share;
  }
  // In bins of risk. The less steady a budget, the more gently pairs must follow it.
  template <class E>
  RDNA35_INLINE float blend_width(int head) const {
    return 4 + 20 * severity<E>(head);
  }

  Table<uint32_t> best = {};  // [query head]; must be cleared
  Blocks keys = {};

 private:
  static constexpr float kLeastShare = 0.2f;
  static constexpr uint32_t kBlockBits = kMaxTokens / kBlock * 2 - 1;
};

// A queue of the scores that alone would weigh as much as the sink's block, for each of a few
// fragments of queries.
template <class E>
class SinkScores {
 public:
  static constexpr int kPasses = kBlock / kBandRows;
  struct Rows {
    typename E::Real of[E::kRows];
  };
  struct Shared {
    alignas(E::kTileAlignment) Bits16 keys[kTileRows * E::kWidth];
    Bits16 staging[kTileRows * E::kWidth];
  };

  RDNA35_INLINE SinkScores(const Blocks& keys, int key_head, int block, float log2_scale,
                           Shared& shared)
      : shared_(shared), log2_scale_(log2_scale), present_(keys.present<E>(key_head, block)) {
    const auto tokens = E::tokens([&](int row) { return keys.token(key_head, block, row); });
    E::template gather_keys<E::kWidth>(shared.keys, keys.rows(key_head), tokens);
    E::await_gathers();
  }

  RDNA35_INLINE void push(InputRows queries, const typename E::Tokens& tokens) {
    auto scores = E::scores(E::load_queries(shared_.staging, queries, tokens), shared_.keys);
    keep_columns<E>(scores, present_);
    Mass<E> mass(log2_scale_);
    mass.add(scores);
    pop();
    for_rows<E>(
        [&](int r) { queue_[kPasses - 1].of[r] = mass.total_score(r, typename E::Real{}); });
  }

  // After kPasses pushes. All move up, so that no register is indexed by a variable.
  RDNA35_INLINE Rows pop() {
    const Rows first = queue_[0];
    RDNA35_UNROLL
    for (int pass = 1; pass < kPasses; ++pass) queue_[pass - 1] = queue_[pass];
    return first;
  }

 private:
  Shared& shared_;
  float log2_scale_;
  uint64_t present_;
  Rows queue_[kPasses] = {};
};

}  // namespace rdna35
