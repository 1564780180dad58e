// The PISA paper's hybrid method, and its selection alone.
#include "core/methods/methods.h"

namespace rdna35 {
namespace {

// Ranks grow with the square of the length: hold only as many as fit in an eighth of q or k.
int rank_slots(const Call& call, const Router& router) {
  constexpr int kMaxSlots = 2048;  // enough workgroups to fill any GPU
  const Input &q = call.queries.tensor, &k = call.keys.tensor;
  const int64_t room = std::max(call.heads.queries * q.tokens, call.heads.keys * k.tokens) * q.dim *
                       sizeof(Bits16) / 8;
  const int64_t slot_bytes = Router::kGroup * router.sparse_key_blocks * sizeof(uint32_t);
  return std::min(std::clamp<int64_t>(room / slot_bytes, 1, kMaxSlots), router.all_groups());
}

RankingJob ranking_of(Arena& arena, const Call& call, const Router& router,
                      const Covariances& covariances, int exact_blocks) {
  const int slots = rank_slots(call, router);
  return {
      router,          exact_blocks,
      call.scale.log2, {arena, call.heads.queries, call.queries.layout.sparse_blocks, call.width},
      {arena, call},   covariances,
      slots,           {arena, slots, Router::kGroup, router.sparse_key_blocks}};
}

}  // namespace

AttentionJob plan_hyd(Plan& plan, const Call& call, const Output& out, int exact_blocks) {
  const PackedKeys packed(plan, call);
  const Summary summary(plan, call, call.keys.layout.sparse_blocks);
  const Covariances covariances(plan, call);
  const TailBias bias(plan, call, summary, TailBias::Each::kKeyHead);
  const Routes routes(plan, call);
  const RankingJob ranking =
      ranking_of(plan, call, {call, packed, routes}, covariances, exact_blocks);

  KeyStatisticsJob keys(call, packed, summary, covariances);
  keys.means = ranking.key_means;
  keys.log_lengths = bias.table;

  plan.add(StatisticsJob(keys, {call.queries, call.heads.queries, ranking.query_means}));
  plan.add(FusedJob(ranking, FirstOrderJob(call, covariances, summary)));
  return {call, packed, routes, out, {summary, bias, Tail::Term::kLinear}};
}

AttentionJob plan_top_k(Plan& plan, const Call& call, const Output& out, int exact_blocks) {
  const PackedKeys packed(plan, call);
  const Routes routes(plan, call);
  const RankingJob ranking = ranking_of(plan, call, {call, packed, routes}, {}, exact_blocks);

  KeyStatisticsJob keys(call, packed, {plan, call, call.keys.layout.sparse_blocks});
  keys.means = ranking.key_means;

  plan.add(StatisticsJob(keys, {call.queries, call.heads.queries, ranking.query_means}));
  plan.add(FusedJob(ranking, FirstOrderJob(call, {}, {})));
  return {call, packed, routes, out};
}

}  // namespace rdna35
