// Registers torch.ops.rdna35.
#include <torch/csrc/stable/accelerator.h>
#include <torch/csrc/stable/ops.h>

#include "operators.h"

// Only torch's GPU library has this. Weak, so that one build loads beside any torch.
extern "C" __attribute__((weak, visibility("default"))) AOTITorchError
aoti_torch_get_current_cuda_stream(int32_t device_index, void** stream);

namespace rdna35::bindings {
namespace {

// The tensor's device: torch's current stream on a GPU, torch's threads on the CPU.
class TensorDevice {
 public:
  explicit TensorDevice(const Tensor& q) {
    if (q.is_cpu()) {
      execution_.run_on_threads = run_on_torch_threads;
      return;
    }
    guard_.emplace(q.get_device_index());
    execution_.device = Device::kGpu;
    STD_TORCH_CHECK(aoti_torch_get_current_cuda_stream, "rdna35: this torch has no GPU library");
    TORCH_ERROR_CODE_CHECK(
        aoti_torch_get_current_cuda_stream(q.get_device_index(), &execution_.stream));
  }

  const Execution& execution() const { return execution_; }
  void uses(std::initializer_list<const Tensor*>, std::initializer_list<const Tensor*>) const {}

 private:
  static void run_on_torch_threads(void (*work)(void*), void* argument) {
    torch::stable::parallel_for(0, torch::stable::get_num_threads(), 1,
                                [&](int64_t, int64_t) { work(argument); });
  }

  std::optional<torch::stable::accelerator::DeviceGuard> guard_;
  Execution execution_;
};

}  // namespace

STABLE_TORCH_LIBRARY(rdna35, library) { define_operators(library); }

// One key for every device, so that an unsupported one gets our message.
STABLE_TORCH_LIBRARY_IMPL(rdna35, CompositeExplicitAutograd, library) {
  implement_operators<TensorDevice>(library);
}

}  // namespace rdna35::bindings
