#include "library.h"

#include <memory>

#include "operators.h"
#include "platform/loaded_libraries.h"

namespace rdna35::bindings {
namespace {

PythonHooks python;

// Only torch's GPU library has the getter. It is not linked, so one build loads beside any torch.
void* current_stream(int32_t device_index) {
  static const auto exported = [] {
    using Getter = AOTITorchError(int32_t, void**);
    constexpr char kName[] = "aoti_torch_get_current_cuda_stream";
    Getter* const hip = find_loaded<Getter>("torch_hip", kName);
    return hip ? hip : find_loaded<Getter>("torch_cuda", kName);
  }();
  if (exported) return ask(exported, device_index);
  if (python.current_stream) return python.current_stream(device_index);
  throw std::runtime_error("rdna35: this torch has no GPU library that this build can use");
}

void run_on_torch_threads(void (*work)(void*), void* argument) {
  const NewerTorch& torch = NewerTorch::get();
  uint32_t threads;
  check_torch(torch.torch_get_num_threads(&threads));
  auto task = [&] { work(argument); };
  const auto run = [](int64_t, int64_t, void* state) { (*static_cast<decltype(task)*>(state))(); };
  check_torch(torch.torch_parallel_for(0, threads, 1, run, &task));
}

// The tensor's device: torch's current stream on a GPU, torch's threads on the CPU.
class TensorDevice {
 public:
  explicit TensorDevice(const Tensor& q) {
    if (q.is_cpu()) {
      if (NewerTorch::get().torch_parallel_for) execution_.run_on_threads = run_on_torch_threads;
      execution_.interrupted = python.interrupted;
      return;
    }
    guard_.reset(ask(aoti_torch_create_device_guard, q.device_index()));
    execution_ = {Device::kGpu, current_stream(q.device_index())};
  }

  void run(auto call) const {
    const Status status = call(execution_);
    if (status.code != Status::Code::kInterrupted) check(status);
  }
  void uses(std::initializer_list<const Tensor*>, std::initializer_list<const Tensor*>) const {}

 private:
  struct RestoreDevice {
    void operator()(DeviceGuardHandle guard) const { aoti_torch_delete_device_guard(guard); }
  };

  std::unique_ptr<DeviceGuardOpaque, RestoreDevice> guard_;
  Execution execution_;
};

}  // namespace

void register_library(PythonHooks hooks) {
  python = hooks;
  register_operators<TensorDevice>(Library("rdna35"));
}

}  // namespace rdna35::bindings
