#include "core/host/plan.h"

#include <algorithm>

#include "core/host/backend.h"
#include "core/host/checks.h"

namespace rdna35 {

Plan::Plan(const Inputs& inputs, void* workspace)
    : Arena(workspace), inputs_(inputs), width_(*std::ranges::lower_bound(kWidths, inputs.q.dim)) {
  add(CopiesJob{make_readable(inputs_.q), make_readable(inputs_.k), make_readable(inputs_.v)});
}

CopyJob Plan::make_readable(Input& view) {
  if (view.batch == 1) view.batch_stride = 0;
  if (view.tokens == 1) view.token_stride = 0;  // is_aligned lets it be anything
  if (is_aligned(view) || is_empty(view)) return {};
  const Input from = view;
  const int64_t batch = view.batch_stride == 0 ? 1 : view.batch;
  const int64_t head_size = view.tokens * view.dim;
  Bits16* const data = reserve<Bits16>(batch * view.heads * head_size);
  view.data = data;
  view.batch_stride = batch == 1 ? 0 : view.heads * head_size;
  view.head_stride = head_size;
  view.token_stride = view.dim;
  view.channel_stride = 1;
  return {from,
          {data, batch, view.heads, view.tokens, view.dim, view.batch_stride, head_size, view.dim}};
}

// An item goes through its head's keys once at most, and has some work of its own.
int64_t Plan::item_cost() const {
  constexpr int kOwnWork = 32;
  return (ceil_div(inputs_.k.tokens, kBlock) + kOwnWork) * std::max(width_, kSlice) / (2 * kSlice);
}

Status Plan::check() const {
  constexpr int kMaxItems = (1 << 25) - 1;  // HIP counts the threads of a launch in 32 bits
  for (const Launch& launch : launches_) {
    if (launch.items <= kMaxItems) continue;
    return failure(Status::Code::kLimitExceeded, "this call needs ", launch.items,
                   " workgroups in one launch; the limit is ", kMaxItems, ", so split the batch");
  }
  return {};
}

Status Plan::run(const Execution& execution) const {
  const auto start = execution.device == Device::kCpu    ? launch_on_cpu
                     : inputs_.dtype == DType::kBFloat16 ? launch_on_gpu<DType::kBFloat16>
                                                         : launch_on_gpu<DType::kFloat16>;
  for (const Launch& launch : launches_) RDNA35_TRY(start(launch, execution));
  return {};
}

}  // namespace rdna35
