// Spends a pool's whole budget on its riskiest pairs of blocks, whichever head they are in.
#pragma once

#include "core/stages/risk_cut.h"
#include "core/stages/routes.h"

namespace rdna35 {

struct RiskRoutingJob {
  Router router;
  RiskTable risks;
  int budget = 0;                // pairs, for each pool
  Table<uint32_t> longest = {};  // [query head], the longest sparse route; must be cleared

  int64_t items() const { return router.all_groups(); }
};

template <class E>
struct RiskRouting {
  using Engine = E;
  using Job = RiskRoutingJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    const int head = item / job.router.groups;
    const RiskCut cut(job.risks.histogram_of(head), job.budget);
    job.router.template for_blocks<E>(item, [&](int block, int rivals) {
      const uint16_t* const ranks = job.risks.ranks(head, block);
      const uint32_t first_pair =
          (head % job.risks.pool_heads * job.risks.ranks.rows + block) * uint32_t(rivals);
      const int length = job.router.template write<E>(head, block, rivals, [&](int word) {
        return E::mask_of([&](int i) {
          const int key_block = word * 64 + i;
          return key_block < rivals && cut.keeps(ranks[key_block], first_pair + key_block);
        });
      });
      if (rivals > 0 && E::lane() == 0) E::atomic_max(job.longest(head), length);
    });
  }
};

}  // namespace rdna35
