#include "core/methods/methods.h"

namespace rdna35 {

AttentionJob plan_dense(Plan& plan, const Call& call, const Output& out, BlockMask mask) {
  const PackedKeys packed(plan, call);
  const Routes routes(plan, call);

  plan.add(StatisticsJob({call, packed}, {}));
  plan.add(MaskRoutingJob{{call, packed, routes}, mask});
  return {call, packed, routes, out};
}

}  // namespace rdna35
