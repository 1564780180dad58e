// Every operator on the CPU engine, for the thread and undefined-behaviour sanitizers to watch.
// With the argument "racing", two heads share their output, which the sanitizer must report.
#include <cstdlib>
#include <iostream>
#include <random>
#include <thread>

#include "core/host/backend.h"
#include "cpu/isas.h"
#include "cpu/threads.h"
#include "rdna35/attention.h"

// In place of the engine's pool, whose shared counter orders most pairs of workgroups and so would
// hide a race between them. Here every workgroup of a launch has a thread, as on a GPU.
void rdna35::cpu::run_items(RunItem run_item, const Launch& launch, const Execution&) {
  std::vector<std::jthread> workgroups;
  for (int item = 0; item < launch.items; ++item)
    workgroups.emplace_back(run_item, launch.job, item);
}

rdna35::Status rdna35::launch_on_cpu(const Launch& launch, const Execution& execution) {
  return cpu::launch_portable(launch, execution);
}

namespace {

using namespace rdna35;

// Ragged blocks, several windows, a padded head, and two query heads for one key head.
// attention() needs this many rows to go sparse.
constexpr int kRows = 89, kColumns = 35, kPrompt = 42, kTokens = kPrompt + kRows * kColumns;
constexpr int kHeads = 2, kDim = 56;

void check(const Status& status) {
  if (status.ok()) return;
  std::cerr << status.message << '\n';
  std::exit(1);
}

// Within 2 of zero in either number type.
std::vector<uint16_t> noise(int heads) {
  static std::mt19937 random;
  std::vector<uint16_t> numbers(heads * kTokens * kDim);
  for (uint16_t& x : numbers) x = 0x3e00 | (random() & 0x81ff);
  return numbers;
}

void run_operators(DType dtype, int64_t out_head_stride) {
  const std::vector<uint16_t> q = noise(kHeads), k = noise(1), v = noise(1);
  const Inputs inputs{dtype,
                      {q.data(), 1, kHeads, kTokens, kDim, 0, kTokens * kDim, kDim},
                      {k.data(), 1, 1, kTokens, kDim, 0, 0, kDim},
                      {v.data(), 1, 1, kTokens, kDim, 0, 0, 1, kTokens}};  // has to be copied
  std::vector<uint16_t> result(q.size());
  const Output out{result.data(), 1, kHeads, kTokens, kDim, 0, out_head_stride, kDim};
  std::vector<uint8_t> mask(kTokens);
  for (int token = 0; token < kTokens; ++token) mask[token] = token % 7 != 3;
  std::vector<std::byte> memory;
  const auto workspace = [&](size_t bytes) {
    memory.assign(bytes, std::byte{0xff});
    return Workspace{memory.data(), bytes};
  };

  size_t bytes;
  check(block_diagonal_workspace(inputs, {.causal = true}, &bytes));
  check(block_diagonal(inputs, {.causal = true}, out, workspace(bytes), {}));

  const AttentionOptions loose{
      .tolerance = 1, .exact_ranges = {{0, kPrompt}}, .key_mask = {mask.data()}};
  float shares[kHeads], errors[kHeads];
  check(attention_workspace(inputs, loose, &bytes, Report{}));
  check(attention(inputs, loose, out, workspace(bytes), {}, Report{shares, errors}));
  if (!(shares[0] < 0.5f)) check({Status::Code::kLaunchFailed, "attention() did not go sparse"});

  const BlockSparseOptions few{.mask = {.data = mask.data(), .query_stride = 1, .key_stride = 5}};
  std::vector<float> log_sum_exp(kHeads * kTokens);
  check(block_sparse_workspace(inputs, few, &bytes));
  check(block_sparse(inputs, few, out, log_sum_exp.data(), workspace(bytes), {}));

  for (const Method method : {Method::kHyd, Method::kAnchored, Method::kGrouped, Method::kTopK}) {
    const PisaOptions options{.exact_blocks = 3,
                              .grid = {kRows, kColumns},
                              .grid_start = kPrompt,
                              .exact_ranges = {{0, kPrompt}},
                              .key_mask = {mask.data()},
                              .method = method};
    PisaSizes sizes;
    check(pisa_sizes(inputs, options, &sizes));
    std::vector<uint8_t> routes(kHeads * sizes.query_blocks * sizes.key_blocks);
    std::vector<int32_t> tokens(kHeads * (sizes.query_blocks + sizes.key_blocks) * kBlock);
    check(pisa(inputs, options, out, workspace(sizes.workspace_bytes), {}));
    check(pisa_routes(inputs, options, routes.data(), workspace(sizes.workspace_bytes), {}));
    check(pisa_blocks(inputs, options, tokens.data(), workspace(sizes.workspace_bytes), {}));
  }
}

}  // namespace

int main(int count, char** arguments) {
  const bool racing = count == 2 && arguments[1] == std::string("racing");
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
    run_operators(dtype, racing ? 0 : kTokens * kDim);
  }
}
