// Routes each head's riskiest pairs of blocks, blended at the cut that its budget gives.
#pragma once

#include "core/stages/risk_cut.h"
#include "core/stages/routes.h"
#include "core/stages/sinks.h"

namespace rdna35 {

struct BlendedRoutingJob {
  Router router;
  RiskTable risks;
  Sinks sinks;
  Table<uint32_t> budgets;    // [query head], in pairs
  Table<uint64_t> roundable;  // [query head][word], a bit for each key block that may go in 8 bits

  int64_t items() const { return router.all_groups(); }
};

template <class E>
struct BlendedRouting {
  using Engine = E;
  using Job = BlendedRoutingJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    const int head = item / job.router.groups, budget = *job.budgets(head);
    const Blend cut = RiskCut<E>(job.risks.histogram_of(head), budget)
                          .blend(job.sinks.template blend_width<E>(head));
    job.router.template for_blocks<E>(item, [&](int block, int rivals) {
      const Blend blend = rivals > 0 && budget < job.risks.pairs() ? cut : Blend::none();
      const uint16_t* const ranks = job.risks.ranks(head, block);
      const auto winners = [&](int word) {
        return E::mask_of([&](int i) {
          const int key_block = word * 64 + i;
          return key_block < rivals && blend.exact_share(ranks[key_block]) > 0;
        });
      };
      const auto list = [&](int word, uint64_t exact, int listed) {
        const uint64_t rounded =
            job.roundable && rivals > 0 ? exact & *job.roundable(head, word) : 0;
        for (int i = E::lane(); i < 64; i += E::kLanes) {
          if (!(rounded >> i & 1)) continue;
          const int key_block = word * 64 + i, turn = listed + E::popcount(rounded & low_bits(i));
          job.router.routes.rounded(head, block)[turn] =
              RoundedBlock::of(key_block, blend.exact_share(ranks[key_block]));
        }
        return rounded;
      };
      job.router.template write<E>(head, block, rivals, winners, blend, list);
    });
  }
};

}  // namespace rdna35
