// attention(): probes choose each head's budget before the attention launch, and correct its
// result.
#include "core/methods/methods.h"

namespace rdna35 {
namespace {

constexpr float kPrice = 0.34f;  // see BudgetsJob
// Of the tolerance, for the error of 8 bits. Guidance amplifies it, as it does any rounding.
constexpr float kRoundingShare = 0.2f;
// Below this few heads would pass, and the others would be packed twice.
constexpr float kLeastToleranceToRound = 0.04f;
constexpr int kLeastPartBlocks = 22, kMostParts = 4;

struct Routed {
  AttentionJob attention;
  DenseHeads dense;
  Table<uint64_t> probe_rows;
};

Routed plan_routes(Plan& plan, const Call& call, const Output& out, const ProbeSet& probes,
                   float tolerance) {
  const int heads = call.heads.queries, key_heads = call.heads.keys;
  const int key_blocks = call.keys.layout.sparse_blocks;
  const PackedKeys packed(plan, call);
  const Summary summary(plan, call, call.keys.layout.blocks);  // risks need the exact blocks too
  // The statistics cut long chunks into parts, so that a few heads still fill the GPU.
  const int parts = std::clamp(probes.chunk_blocks / kLeastPartBlocks, 1, kMostParts);
  const int chunks = probes.chunks * parts;
  const Covariances covariances(plan, call,
                                Chunks{int(ceil_div(call.keys.layout.blocks, chunks)), chunks});
  const QuerySpreads query_spreads(plan, call);
  const Table<float> key_spreads(plan, key_heads, key_blocks);
  const Sightings sightings(plan, call, probes);
  const TailBias bias(plan, call, summary, TailBias::Each::kQueryHead);
  const TailSketches sketches(plan, call, probes);
  const Sinks sinks{{plan, heads, 1}, call.keys};
  const Table<float> captures(plan, heads, call.keys.layout.blocks);
  const RiskTable risks(plan, call, 1);
  const Table<float> errors(plan, heads, Levels::kCount + 1, probes.count);
  const Table<uint32_t> budgets(plan, heads, 1);
  const Table<Blend> cuts(plan, heads, 1);
  Routes routes(plan, call);
  const Table<uint64_t> probe_rows(plan, 1, call.queries.layout.sparse_blocks);
  const Table<int> head_order(plan, heads, 1);

  RoundedKeys rounded;
  Table<float> damage;
  Table<uint64_t> roundable;
  if (may_round(call.width) && tolerance >= kLeastToleranceToRound) {
    rounded = {plan, call, packed};
    damage = {plan, heads, key_blocks};
    roundable = {plan, heads, routes.bits.columns};
    routes.rounded = {plan, heads, call.queries.layout.sparse_blocks, key_blocks};
  }

  KeyStatisticsJob keys(call, packed, summary, covariances);
  keys.value_means = {plan, key_heads, key_blocks, call.width};
  keys.rounded = rounded;
  keys.together = parts;
  keys.measures_values = true;

  plan.add(
      ProbingJob({keys, {call, probes, sightings}, int64_t{key_heads} * probes.chunks, parts > 1},
                 {call.queries, heads, {}, {}, query_spreads}, {probe_rows, probes.count},
                 {risks.histograms, heads}, {sinks.best, heads}));
  plan.add(FusedJob(
      KeyOutliersJob{{key_heads, packed.present, covariances, key_spreads}, sketches.trusts},
      QueryOutliersJob{heads, query_spreads}, FirstOrderJob(call, covariances, summary),
      MeanSketchesJob{key_heads, keys.value_means, sketches.means},
      SightingSurveyJob{call.heads, call.scale, packed.present, probes, sightings, bias.table,
                        sinks, captures, rounded.steps, damage}));
  plan.add(FusedJob(RisksJob(call, summary, bias, query_spreads, key_spreads, risks, sinks),
                    LinearSketchesJob{call.heads, call.queries.tensor, call.scale.natural, summary,
                                      probes.tokens, sketches.linear_terms}));
  plan.add(ForecastJob{call.heads, call.scale.log2, probes, sightings, sketches, bias.table, risks,
                       sinks, errors});
  plan.add(FusedJob(BudgetsJob{call.heads, tolerance, kPrice, errors, risks, sinks, key_spreads,
                               captures, budgets, cuts},
                    PrecisionJob{call.heads, call.width, tolerance * kRoundingShare, packed.present,
                                 query_spreads, rounded.steps, damage, roundable}));
  plan.add(FusedJob(BlendedRoutingJob{{call, packed, routes, kMaxWaves}, risks, cuts, roundable},
                    OrderingJob{heads, budgets, head_order},
                    PackingJob{rounded.in_place ? heads : 0, call.width, call.keys, call.values,
                               packed, roundable}));
  const Tail tail{
      .summary = summary, .bias = bias, .term = Tail::Term::kDamped, .trusts = sketches.trusts};
  AttentionJob attention(call, packed, routes, out, tail, head_order);
  attention.rounded = rounded;
  attention.ranks = risks.ranks;
  return {attention, {budgets, uint32_t(risks.pairs())}, probe_rows};
}

void plan_fit(Plan& plan, const Call& call, const ProbeSet& probes, const Routed& routed) {
  const Output& out = routed.attention.out;
  const Fit fit(plan, call, out, probes, routed.dense);
  const Table<Bits16> features(plan, fit.heads, probes.count / kTileRows, kSliceSize);
  ProbeResiduals residuals(plan, call, probes);
  residuals.values = {plan, fit.heads, fit.slices, probes.count * kSlice};

  plan.add(FusedJob(LandmarksJob{fit}, ResidualsJob{probes, out, residuals, routed.dense}));
  plan.add(FeaturesJob{fit, features});
  plan.add(FusedJob(SolveJob{fit, features, residuals},
                    SubstitutionJob{probes, out, residuals, routed.dense}));
  plan.add(
      RefinementJob{fit, call.queries.layout, routed.attention.routes.lengths, routed.probe_rows});
}

RowMasses row_masses(Arena& arena, const Call& call) {
  const int rows = call.queries.layout.blocks * kBlock;
  return {arena.reserve<float>(int64_t{call.heads.queries} * rows), rows};
}

void plan_report(Plan& plan, const Call& call, const AttentionJob& attention,
                 const Report& report) {
  const ProbeSet probes(plan, call, report.check_rows);
  const Table<float> weights(plan, probes.heads, report.check_rows);
  const ProbeResiduals residuals(plan, call, probes);

  plan.add(SamplingJob{call.queries, attention.out, attention.masses, attention.tail_masses,
                       probes.tokens, weights, probes.heads});
  plan.add(ProbingJob({{}, {call, probes}, 1}, {}, {}, {}, {}));
  plan.add(ResidualsJob{probes, attention.out, residuals});
  plan.add(
      ReportingJob{probes.heads, attention.routes.lengths, report, residuals.squares, weights});
}

}  // namespace

void plan_probed(Plan& plan, const Call& call, const Output& out, double tolerance,
                 const std::optional<Report>& report) {
  const int blocks = std::min(call.queries.layout.sparse_blocks, call.keys.layout.sparse_blocks);
  if (tolerance == 0 || blocks < kLeastProbedBlocks) {
    const AttentionJob attention = plan_dense(plan, call, out);
    plan.add(attention);
    if (report) plan.add(ReportingJob{call.heads.queries, attention.routes.lengths, *report});
    return;
  }
  const ProbeSet probes(plan, call, blocks < kLeastLongBlocks ? kShortFitProbes : kFitProbes);
  Routed routed = plan_routes(plan, call, out, probes, tolerance);
  if (report) {
    routed.attention.masses = row_masses(plan, call);
    routed.attention.tail_masses = row_masses(plan, call);
  }
  plan.add(routed.attention);
  plan_fit(plan, call, probes, routed);
  if (report) plan_report(plan, call, routed.attention, *report);
}

}  // namespace rdna35
