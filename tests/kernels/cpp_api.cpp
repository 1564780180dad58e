// The C++ API as a program without torch uses it. Runs the case that its argument names.
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <map>
#include <ranges>

#include "../../csrc/core/kernel_list.h"
#include "rdna35/attention.h"

#define EXPECT(condition)                                           \
  if (!(condition)) {                                               \
    std::cerr << "line " << __LINE__ << ": " << #condition << '\n'; \
    std::exit(1);                                                   \
  }

namespace {

using namespace rdna35;

constexpr int kTokens = 300, kDim = 64;
constexpr uint16_t kUntouched = 0xffff;

uint16_t to_bf16(float x) { return std::bit_cast<uint32_t>(x) >> 16; }
float to_float(uint16_t x) { return std::bit_cast<float>(uint32_t{x} << 16); }

// All scores are equal, and token t's value is its block's number: attention is a plain mean.
struct Call {
  std::vector<uint16_t> zeros = std::vector<uint16_t>(kTokens * kDim), values = zeros;
  std::vector<uint16_t> result = std::vector<uint16_t>(kTokens * kDim, kUntouched);
  Inputs inputs{DType::kBFloat16, view(zeros), view(zeros), view(values)};
  Output out{result.data(), 1, 1, kTokens, kDim, 0, 0, kDim};
  std::vector<std::byte> memory;

  Call() {
    for (int i = 0; i < kTokens * kDim; ++i) values[i] = to_bf16(i / kDim / kBlock);
  }
  static Input view(const std::vector<uint16_t>& x) {
    return {x.data(), 1, 1, kTokens, kDim, 0, 0, kDim};
  }
  Workspace workspace(const PisaOptions& options) {
    PisaSizes sizes;
    EXPECT(pisa_sizes(inputs, options, &sizes).ok());
    memory.resize(sizes.workspace_bytes, std::byte{0xff});
    return {memory.data(), memory.size()};
  }
  bool all_near(float want) const {
    return std::ranges::all_of(
        result, [&](uint16_t x) { return std::abs(to_float(x) - want) < want / 128; });
  }
  bool refused(const Status& status, Status::Code code, const char* cause) const {
    return status.code == code && status.message.find(cause) != std::string::npos &&
           std::ranges::count(result, kUntouched) == std::ssize(result);
  }
};

void methods() {
  Call call;
  for (const Method method : {Method::kHyd, Method::kAnchored, Method::kGrouped}) {
    std::ranges::fill(call.result, kUntouched);
    EXPECT(pisa(call.inputs, {.method = method}, call.out, call.workspace({.method = method}), {})
               .ok());
    EXPECT(call.all_near((64 * (0 + 1 + 2 + 3) + 44 * 4) / 300.0f));
  }
  EXPECT(block_diagonal(call.inputs, {.causal = true}, call.out, {}, {}).ok());
  EXPECT(call.result == call.values);
}

void tolerance() {
  constexpr int kLong = 64 * kBlock;
  const std::vector<uint16_t> zeros(kLong * kDim);
  std::vector<uint16_t> values = zeros, result = zeros;
  for (int i = 0; i < kLong * kDim; ++i) values[i] = to_bf16(i / kDim / kBlock);
  const Input flat{zeros.data(), 1, 1, kLong, kDim, 0, 0, kDim};
  const Inputs inputs{DType::kBFloat16, flat, flat, {values.data(), 1, 1, kLong, kDim, 0, 0, kDim}};
  const Output out{result.data(), 1, 1, kLong, kDim, 0, 0, kDim};
  size_t bytes;
  EXPECT(attention_workspace(inputs, {}, &bytes, Report{}).ok());
  std::vector<std::byte> memory(bytes, std::byte{0xff});
  float share, error;
  EXPECT(attention(inputs, {}, out, {memory.data(), bytes}, {}, Report{&share, &error}).ok());
  EXPECT(share < 0.02f && error < 1e-5f);  // the tail alone is exact here
  EXPECT(std::ranges::count(result, to_bf16(31.5f)) == std::ssize(result));
  EXPECT(!attention(inputs, {}, out, {memory.data(), bytes}, {}, Report{&share, nullptr}).ok());
}

void block_mask() {
  Call call;
  const uint8_t row[] = {0, 1, 0, 1, 0};
  const BlockSparseOptions options{.mask = {row}};
  size_t bytes;
  EXPECT(block_sparse_workspace(call.inputs, options, &bytes).ok());
  call.memory.resize(bytes);
  const Workspace workspace{call.memory.data(), bytes};
  EXPECT(call.refused(block_sparse(call.inputs, {}, call.out, nullptr, workspace, {}),
                      Status::Code::kInvalidArgument, "mask has no data"));
  EXPECT(block_sparse(call.inputs, options, call.out, nullptr, workspace, {}).ok());
  EXPECT(call.all_near(2));
  std::vector<float> log_sum_exp(kTokens);
  EXPECT(block_sparse(call.inputs, options, call.out, log_sum_exp.data(), workspace, {}).ok());
  EXPECT(std::abs(log_sum_exp.back() - std::log(128.0f)) < 1e-4f);
}

void masks_and_routes() {
  Call call;
  std::vector<uint8_t> mask(kTokens, 1), routes(5 * 5);
  std::fill_n(mask.begin(), 2 * kBlock, 0);
  const PisaOptions options{
      .exact_blocks = 1, .exact_ranges = {{256, 300}}, .key_mask = {mask.data()}};
  EXPECT(pisa(call.inputs, options, call.out, call.workspace(options), {}).ok());
  EXPECT(call.all_near((64 * (2 + 3) + 44 * 4) / 172.0f));
  EXPECT(pisa_routes(call.inputs, options, routes.data(), call.workspace(options), {}).ok());
  EXPECT(std::ranges::equal(routes | std::views::take(5), std::array{0, 0, 1, 0, 1}));
  EXPECT(std::ranges::equal(routes | std::views::drop(20), std::array{0, 0, 1, 1, 1}));
  std::vector<int32_t> tokens((5 + 5) * kBlock);
  EXPECT(pisa_blocks(call.inputs, options, tokens.data(), call.workspace(options), {}).ok());
  EXPECT(tokens[3] == 3 && tokens[5 * kBlock + 3] == -1 && tokens[7 * kBlock] == 2 * kBlock);
}

void negative_and_unaligned_strides() {
  Call call;
  call.inputs.v = {&call.values.back(), 1, 1, kTokens, kDim, 0, 0, -kDim, -1};
  EXPECT(pisa(call.inputs, {}, call.out, call.workspace({}), {}).ok());
  EXPECT(call.all_near((64 * (0 + 1 + 2 + 3) + 44 * 4) / 300.0f));
  size_t bytes;
  EXPECT(block_diagonal_workspace(call.inputs, {}, &bytes).ok());
  EXPECT(bytes == kTokens * kDim * sizeof(uint16_t));
}

void refusals() {
  using enum Status::Code;
  Call call;
  const Workspace workspace = call.workspace({});
  const auto with = [&](Workspace memory, Execution execution = {}) {
    return pisa(call.inputs, {}, call.out, memory, execution);
  };
  EXPECT(call.refused(with({workspace.data, workspace.bytes - 1}), kInvalidArgument, "call needs"));
  EXPECT(call.refused(with({nullptr, workspace.bytes}), kInvalidArgument, "has 0 bytes"));
  EXPECT(call.refused(with({call.memory.data() + 2, workspace.bytes}), kInvalidArgument, "of 16"));
  EXPECT(call.refused(with(workspace, {Device::kGpu}), kUnsupportedDevice, "only on the CPU"));
  EXPECT(call.memory == std::vector(workspace.bytes, std::byte{0xff}));
  call.out.token_stride = kDim - 1;
  EXPECT(call.refused(with(workspace), kInvalidArgument, "out needs contiguous rows"));
  call.out.tokens = 1;
  EXPECT(call.refused(with(workspace), kInvalidArgument, "out must have q's shape"));
  call.inputs.q.tokens = kMaxTokens + 1;
  EXPECT(call.refused(with(workspace), kLimitExceeded, "the limit is 2097152"));
}

void workspace_is_no_larger_than_the_inputs() {
  alignas(kAlignment) static const uint16_t never_read = 0;
  for (const int dim : {32, 64, 80, 128, 160, 256}) {
    if (std::ranges::count(kWidths, dim) == 0) continue;  // this build pads it
    for (int64_t tokens = 2048; tokens <= 1 << 20; tokens += tokens / 7) {
      for (const double budget : {0.0, 0.15625, 0.9, 1.0}) {
        const Input x{&never_read, 1, 2, tokens, dim, 0, dim, 2 * dim};
        PisaSizes sizes;
        EXPECT(pisa_sizes({DType::kFloat16, x, x, x}, {budget}, &sizes).ok());
        EXPECT(sizes.workspace_bytes <= 3 * 2 * tokens * dim * sizeof(uint16_t));
      }
    }
  }
}

void interruption() {
  static int answers_left;
  Call call;
  const Execution execution{.interrupted = [] { return answers_left-- == 0; }};
  const auto run = [&] { return pisa(call.inputs, {}, call.out, call.workspace({}), execution); };
  answers_left = 1;
  EXPECT(call.refused(run(), Status::Code::kInterrupted, "interrupted"));
  answers_left = 100;
  EXPECT(run().ok() && std::ranges::count(call.result, kUntouched) == 0);
}

void attention_needs_a_quarter_of_its_inputs_or_256_megabytes() {
  alignas(kAlignment) static const uint16_t never_read = 0;
  const int64_t shapes[][3] = {{1, 56, 37754}, {2, 16, 9216}, {1, 12, 32760}, {3, 40, 75600}};
  for (const auto [batch, heads, length] : shapes) {
    for (const int64_t tokens : {length, 10 * length}) {
      for (const auto& report : {std::optional<Report>(), std::optional(Report{})}) {
        const Input x{&never_read,          batch, heads,      tokens, 128,
                      heads * tokens * 128, 128,   heads * 128};
        size_t bytes;
        EXPECT(attention_workspace({DType::kFloat16, x, x, x}, {}, &bytes, report).ok());
        EXPECT(bytes <= std::max<size_t>(256e6, 3 * batch * heads * tokens * 128 * 2 / 4));
      }
    }
  }
}

}  // namespace

int main(int count, char** arguments) {
  const std::map<std::string, void (*)()> cases{
      {"attention", methods},
      {"tolerance", tolerance},
      {"block_mask", block_mask},
      {"masks_and_routes", masks_and_routes},
      {"strides", negative_and_unaligned_strides},
      {"head_groups", attention_needs_a_quarter_of_its_inputs_or_256_megabytes},
      {"interruption", interruption},
      {"refusals", refusals},
      {"workspace", workspace_is_no_larger_than_the_inputs}};
  EXPECT(count == 2);
  cases.at(arguments[1])();
}
