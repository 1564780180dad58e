// The entry points: check, plan, run.
#include <numbers>
#include <span>

#include "core/host/checks.h"
#include "core/host/head_groups.h"
#include "core/host/sequences.h"
#include "core/methods/methods.h"

namespace rdna35 {
namespace {

// The plans use one workspace, in turn.
size_t largest(std::span<const Plan> plans) {
  return std::ranges::max_element(plans, {}, &Plan::used)->used();
}

Status size_of(std::span<const Plan> plans, size_t* bytes) {
  *bytes = largest(plans);
  for (const Plan& plan : plans) RDNA35_TRY(plan.check());
  return {};
}
Status size_of(const Plan& plan, size_t* bytes) { return size_of({&plan, 1}, bytes); }

Status run(std::span<const Plan> plans, const Workspace& workspace, const Execution& execution) {
  size_t bytes;
  RDNA35_TRY(size_of(plans, &bytes));
  RDNA35_TRY(check_workspace(workspace, bytes));
  RDNA35_TRY(check_device(execution));
  for (const Plan& plan : plans) RDNA35_TRY(plan.run(execution));
  return {};
}
Status run(const Plan& plan, const Workspace& workspace, const Execution& execution) {
  return run({&plan, 1}, workspace, execution);
}

Scale scale_of(const Inputs& inputs, std::optional<double> scale) {
  const double factor = scale.value_or(1 / std::sqrt(inputs.q.dim));
  return {static_cast<float>(factor), static_cast<float>(factor * std::numbers::log2e)};
}

Status check_given(const char* name, bool given) {
  return given ? Status{} : failure(Status::Code::kInvalidArgument, name, " is null");
}

bool batch_shares_keys(const Inputs& inputs, const KeyMask& mask = {}) {
  return inputs.k.batch_stride == 0 && inputs.v.batch_stride == 0 &&
         (!mask.data || mask.batch_stride == 0);
}

Heads heads_of(const Inputs& inputs, bool shared_keys) {
  const auto& [dtype, q, k, v] = inputs;
  return {.queries = static_cast<int>(q.batch * q.heads),
          .keys = static_cast<int>((shared_keys ? 1 : q.batch) * k.heads),
          .per_item = static_cast<int>(q.heads),
          .group = static_cast<int>(q.heads / k.heads)};
}

Call call_of(Plan& plan, const Sequences& sequences, Tiling tiling, std::optional<double> scale,
             const KeyMask& mask = {}) {
  const Inputs& inputs = plan.inputs();
  const ArrangingJob query_order(plan, make_placement(sequences.queries, tiling));
  const ArrangingJob key_order(plan, make_placement(sequences.keys, tiling));
  plan.add(FusedJob(query_order, key_order));
  const BlockLayout queries = query_order.layout(), keys = key_order.layout();
  return {heads_of(inputs, batch_shares_keys(inputs, mask)),
          {inputs.q, queries},
          {inputs.k, keys, mask},
          inputs.v,
          scale_of(inputs, scale),
          plan.width(),
          aligned_blocks(queries, keys)};
}

Plan plan_heads(const Inputs& inputs, const AttentionOptions& options, const Output& out,
                const std::optional<Report>& report, void* workspace) {
  Plan plan(inputs, workspace);
  const Call call = call_of(plan, sequences_of(inputs, options), Tiling::boxes(kBlockSide),
                            options.scale, options.key_mask);
  plan_probed(plan, call, out, options.tolerance, report);
  return plan;
}

// Heads are independent, so a call whose workspace would be large takes them a group at a time.
// Each group costs the latency of all its launches, so a small call stays whole.
std::vector<Plan> plan_attention(const Inputs& inputs, const AttentionOptions& options,
                                 const Output& out, const std::optional<Report>& report,
                                 void* workspace) {
  const auto bytes = [](const Input& x) { return 2.0 * x.batch * x.heads * x.tokens * x.dim; };
  const double limit = std::max(256e6, (bytes(inputs.q) + 2 * bytes(inputs.k)) / 4);
  std::vector<Plan> plans;
  plans.push_back(plan_heads(inputs, options, out, report, workspace));
  // Shared keys, and rounding, keep a workspace from shrinking in proportion.
  const double least_share = 1.0 / (inputs.q.batch * inputs.k.heads);
  for (double share = 1; largest(plans) > limit && share > least_share;) {
    share *= std::min(limit / largest(plans), 0.9);
    plans.clear();
    for (const HeadGroup& group : HeadGroup::cut(inputs, share)) {
      AttentionOptions part = options;
      part.key_mask = group.of(options.key_mask);
      const auto part_report = report ? std::optional(group.of(*report)) : std::nullopt;
      plans.push_back(plan_heads(group.of(inputs), part, group.of(out), part_report, workspace));
    }
  }
  return plans;
}

Tiling tiling_of(Method method) {
  if (method == Method::kGrouped) return Tiling::boxes(kWindowSide);
  return method == Method::kAnchored ? Tiling::boxes(kBlockSide) : Tiling::squares();
}

// The budget is a decimal such as 0.07, whose product with 100 blocks lies just above 7.
int exact_blocks_of(const PisaOptions& options, int blocks) {
  const double wanted = options.exact_budget * blocks, rounded_up = std::ceil(wanted * (1 - 1e-12));
  // SLA rounds down in training.
  const double rounded_down = std::min(std::max(std::floor(wanted * (1 + 1e-12)), 1.0), rounded_up);
  const double share = options.method == Method::kTopK ? rounded_down : rounded_up;
  return std::min<int64_t>(options.exact_blocks.value_or(share), blocks);
}

// Everything up to the attention launch, unless only the blocks or the groups are wanted.
class PisaPlan : public Plan {
 public:
  PisaPlan(const Inputs& given, const PisaOptions& options, void* workspace,
           int16_t* found_groups = nullptr)
      : Plan(given, workspace),
        call(call_of(*this, sequences_of(given, options), tiling_of(options.method), options.scale,
                     options.key_mask)),
        method_(options.method),
        exact_blocks_(exact_blocks_of(options, call.keys.layout.sparse_blocks)),
        dense_(exact_blocks_ == call.keys.layout.sparse_blocks || call.sparse_query_blocks() == 0) {
    if (method_ != Method::kGrouped) return;
    // Each batch item has its own row of groups, and so its own keys.
    if (options.groups.data || found_groups) call.heads = heads_of(inputs(), false);
    if (!dense_ || found_groups) call = plan_grouping(*this, call, options.groups, found_groups);
  }

  AttentionJob route(const Output& out) {
    if (dense_) return plan_dense(*this, call, out);
    const auto method = method_ == Method::kHyd    ? plan_hyd
                        : method_ == Method::kTopK ? plan_top_k
                                                   : plan_anchored;
    return method(*this, call, out, exact_blocks_);
  }

  Call call;

 private:
  Method method_;
  int exact_blocks_;
  bool dense_;
};

Plan plan_block_sparse(const Inputs& inputs, const BlockSparseOptions& options, const Output& out,
                       float* log_sum_exp, void* workspace) {
  Plan plan(inputs, workspace);
  const Call call =
      call_of(plan, {{inputs.q.tokens}, {inputs.k.tokens}}, Tiling::squares(), options.scale);
  AttentionJob attention = plan_dense(plan, call, out, options.mask);
  if (log_sum_exp) attention.masses = {log_sum_exp, static_cast<int>(inputs.q.tokens)};
  plan.add(attention);
  return plan;
}

Plan plan_block_diagonal(const Inputs& inputs, const BlockDiagonalOptions& options,
                         const Output& out, void* workspace) {
  Plan plan(inputs, workspace);
  const auto& [dtype, q, k, v] = plan.inputs();
  plan.add(BlockDiagonalJob{q, k, v, out, heads_of(inputs, batch_shares_keys(plan.inputs())),
                            scale_of(inputs, options.scale).log2, options.causal});
  return plan;
}

}  // namespace

Status attention_workspace(const Inputs& inputs, const AttentionOptions& options, size_t* bytes,
                           const std::optional<Report>& report) {
  RDNA35_TRY(check_attention(inputs, options, report));
  *bytes = 0;
  if (!has_heads(inputs.q)) return {};
  return size_of(plan_attention(inputs, options, {}, report, nullptr), bytes);
}

Status attention(const Inputs& inputs, const AttentionOptions& options, const Output& out,
                 const Workspace& workspace, const Execution& execution,
                 const std::optional<Report>& report) {
  RDNA35_TRY(check_attention(inputs, options, report));
  RDNA35_TRY(check_output(inputs.q, out));
  if (!has_heads(inputs.q)) return check_device(execution);
  if (report) RDNA35_TRY(check_given("a field of report", report->exact_share && report->error));
  return run(plan_attention(inputs, options, out, report, workspace.data), workspace, execution);
}

Status pisa_sizes(const Inputs& inputs, const PisaOptions& options, PisaSizes* sizes) {
  RDNA35_TRY(check_pisa(inputs, options));
  const Sequences sequences = sequences_of(inputs, options);
  const BlockLayout queries = make_placement(sequences.queries, tiling_of(options.method)).layout;
  const BlockLayout keys = make_placement(sequences.keys, tiling_of(options.method)).layout;
  *sizes = {0, queries.blocks, keys.blocks};
  if (is_empty(inputs.q)) return {};
  sizes->group_entries = group_entries(inputs.q, queries) + group_entries(inputs.k, keys);
  PisaPlan plan(inputs, options, nullptr);
  plan.add(plan.route({}));
  RDNA35_TRY(size_of(plan, &sizes->workspace_bytes));
  if (int16_t unused; options.method == Method::kGrouped) {
    const size_t for_groups = PisaPlan(inputs, options, nullptr, &unused).used();
    sizes->workspace_bytes = std::max(sizes->workspace_bytes, for_groups);
  }
  return {};
}

Status pisa(const Inputs& inputs, const PisaOptions& options, const Output& out,
            const Workspace& workspace, const Execution& execution) {
  RDNA35_TRY(check_pisa(inputs, options));
  RDNA35_TRY(check_output(inputs.q, out));
  if (is_empty(inputs.q)) return check_device(execution);
  PisaPlan plan(inputs, options, workspace.data);
  plan.add(plan.route(out));
  return run(plan, workspace, execution);
}

Status pisa_routes(const Inputs& inputs, const PisaOptions& options, uint8_t* exact,
                   const Workspace& workspace, const Execution& execution) {
  RDNA35_TRY(check_pisa(inputs, options));
  if (is_empty(inputs.q) || is_empty(inputs.k)) return {};
  RDNA35_TRY(check_given("exact", exact));
  PisaPlan plan(inputs, options, workspace.data);
  const Call& call = plan.call;
  plan.add(
      RouteListingJob{call.heads.queries, call.keys.layout.blocks, plan.route({}).routes, exact});
  return run(plan, workspace, execution);
}

Status pisa_blocks(const Inputs& inputs, const PisaOptions& options, int32_t* tokens,
                   const Workspace& workspace, const Execution& execution) {
  RDNA35_TRY(check_pisa(inputs, options));
  if (is_empty(inputs.q))
    return failure(Status::Code::kInvalidArgument, "q is empty, so nothing is cut into blocks");
  RDNA35_TRY(check_given("tokens", tokens));
  PisaPlan plan(inputs, options, workspace.data);
  plan.add(TokenListingJob{plan.call.heads, plan.call.queries, plan.call.keys, tokens});
  return run(plan, workspace, execution);
}

Status pisa_groups(const Inputs& inputs, const PisaOptions& options, int16_t* groups,
                   const Workspace& workspace, const Execution& execution) {
  RDNA35_TRY(check_pisa(inputs, options));
  if (options.method != Method::kGrouped) {
    return failure(Status::Code::kInvalidArgument, "only the method 'grouped' has groups");
  }
  if (is_empty(inputs.q)) return {};
  RDNA35_TRY(check_given("groups", groups));
  return run(PisaPlan(inputs, options, workspace.data, groups), workspace, execution);
}

Status block_sparse_workspace(const Inputs& inputs, const BlockSparseOptions& options,
                              size_t* bytes) {
  RDNA35_TRY(check_block_sparse(inputs, options));
  *bytes = 0;
  if (is_empty(inputs.q)) return {};
  return size_of(plan_block_sparse(inputs, options, {}, nullptr, nullptr), bytes);
}

Status block_sparse(const Inputs& inputs, const BlockSparseOptions& options, const Output& out,
                    float* log_sum_exp, const Workspace& workspace, const Execution& execution) {
  RDNA35_TRY(check_block_sparse(inputs, options));
  RDNA35_TRY(check_output(inputs.q, out));
  if (is_empty(inputs.q)) return check_device(execution);
  return run(plan_block_sparse(inputs, options, out, log_sum_exp, workspace.data), workspace,
             execution);
}

Status block_diagonal_workspace(const Inputs& inputs, const BlockDiagonalOptions& options,
                                size_t* bytes) {
  RDNA35_TRY(check_block_diagonal(inputs, options));
  *bytes = 0;
  if (is_empty(inputs.q)) return {};
  return size_of(plan_block_diagonal(inputs, options, {}, nullptr), bytes);
}

Status block_diagonal(const Inputs& inputs, const BlockDiagonalOptions& options, const Output& out,
                      const Workspace& workspace, const Execution& execution) {
  RDNA35_TRY(check_block_diagonal(inputs, options));
  RDNA35_TRY(check_output(inputs.q, out));
  if (is_empty(inputs.q)) return check_device(execution);
  return run(plan_block_diagonal(inputs, options, out, workspace.data), workspace, execution);
}

}  // namespace rdna35
