// Routes each head's riskiest pairs of blocks, blended at the cut that its budget gives.
#pragma once

#include "core/stages/risk_table.h"
#include "core/stages/routes.h"

namespace rdna35 {

struct BlendedRoutingJob {
  Router router;
  RiskTable risks;
  Table<Blend> cuts;          // [query head]
  Table<uint64_t> roundable;  // [query head][word], a bit for each key block that may go in 8 bits

  int64_t items() const { return router.all_groups(); }
};

template <class E>
struct BlendedRouting {
  using Engine = E;
  using Job = BlendedRoutingJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    const int head = item / job.router.groups;
    const Blend cut = *job.cuts(head);
    const int last = job.risks.ranks.columns - 1;
    job.router.template for_blocks<E>(item, [&](int block, int rivals) {
      const Blend blend = rivals > 0 ? cut : Blend::none();
      const uint16_t* const ranks = job.risks.ranks(head, rivals > 0 ? block : 0);
      // It has no branch, so that its loads overlap.
      const auto share = [&](int key_block) {
        return blend.exact_share(ranks[smaller(key_block, last)]);
      };
      const auto winners = [&](int word) {
        return E::mask_of([&](int i) { return share(word * 64 + i) > 0; });
      };
      const auto list = [&](int word, uint64_t exact, int listed) {
        const uint64_t rounded =
            job.roundable && rivals > 0 ? exact & *job.roundable(head, word) : 0;
        RDNA35_UNROLL
        for (int first = 0; first < 64; first += E::kLanes) {
          const int i = first + E::lane(), turn = listed + E::popcount(rounded & low_bits(i));
          const auto entry = RoundedBlock::of(word * 64 + i, share(word * 64 + i));
          if (rounded >> i & 1) job.router.routes.rounded(head, block)[turn] = entry;
        }
        return rounded;
      };
      job.router.template write<E>(head, block, rivals, winners, blend, list);
    });
  }
};

}  // namespace rdna35
