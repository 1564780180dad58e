// The anchored method expands the tail around each query block's mean, its anchor.
#include "core/methods/methods.h"

namespace rdna35 {

AttentionJob plan_anchored(Plan& plan, const Call& call, const Output& out, int exact_blocks) {
  const int heads = call.heads.queries, blocks = call.queries.layout.sparse_blocks;
  const PackedKeys packed(plan, call);
  const Summary summary(plan, call, call.keys.layout.blocks);  // risks need the exact blocks too
  const Covariances covariances(plan, call);
  const Anchors anchors(plan, call, packed);
  const QuerySpreads query_spreads(plan, call);
  const Table<float> key_spreads(plan, call.heads.keys, call.keys.layout.sparse_blocks);
  const TailBias bias(plan, call, summary, TailBias::Each::kQueryBlock);
  const RiskTable risks(plan, call, call.heads.per_item);
  const Routes routes(plan, call);
  const Table<uint32_t> longest_routes(plan, heads, 1);
  const Table<int> head_order(plan, heads, 1);
  const TiltParts tilts(plan, call);
  const Table<Gain> gains(plan, heads, call.slices());

  KeyStatisticsJob keys(call, packed, summary, covariances);
  keys.measures_values = true;
  const QueryStatisticsJob queries{call.queries, heads, {}, anchors.means, query_spreads};
  const int budget = exact_blocks * call.heads.per_item * blocks;

  plan.add(StatisticsJob(keys, queries));
  plan.add(FusedJob(MassesJob(anchors, bias),
                    KeySpreadsJob{call.heads.keys, packed.present, covariances, key_spreads},
                    ClearingJob(risks.histograms, risks.pools), ClearingJob(longest_routes, heads),
                    ClearingJob(gains, heads)));
  plan.add(RiskSurveyJob({call, summary, bias, query_spreads, key_spreads, risks}, {}));
  plan.add(FusedJob(RiskRoutingJob{{call, packed, routes}, risks, budget, longest_routes},
                    FirstOrderJob(call, covariances, summary)));
  plan.add(FusedJob(TiltsJob{anchors, summary, routes, tilts},
                    OrderingJob{heads, longest_routes, head_order}));
  plan.add(JoiningJob{call.heads, call.scale, call.width, summary.corrections, tilts, gains});
  const Tail tail{summary, bias, Tail::Term::kRecentred, tilts.linear_terms, tilts.parts, gains};
  return {call, packed, routes, out, tail, head_order};
}

}  // namespace rdna35
