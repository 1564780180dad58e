// Starts the core's kernels on an RDNA GPU, through HIP's module API. Loading a module touches no
// stream, so even a first launch can be captured in a graph.
#include <algorithm>
#include <atomic>
#include <mutex>
#include <vector>

#include "core/host/backend.h"
#include "hip/code_objects.h"
#include "hip/runtime.h"

namespace rdna35 {
namespace {

struct KernelName {
  const char* name;
  bool holds_tiles;
};

#define RDNA35_PLAIN(name) {#name, false},
#define RDNA35_TILED(name) {#name, true},
// In the order of enum Kernel.
constexpr KernelName kKernels[] = {RDNA35_PLAIN_KERNELS(RDNA35_PLAIN)
                                       RDNA35_TILE_KERNELS(RDNA35_TILED)};
constexpr int kPlainWidth = 64;

// One number type's kernels on one GPU. A module belongs to the device that loaded it.
template <DType Type>
class DeviceKernels {
 public:
  hip::Error find(const hip::Runtime& runtime, int device, const Launch& launch,
                  hip::Function* function) {
    const int kernel = static_cast<int>(launch.kernel);
    const int* const width = std::lower_bound(kWidths, std::end(kWidths) - 1, launch.width);
    std::atomic<hip::Function>& known = functions_[kernel][width - kWidths];
    if ((*function = known)) return {};

    const std::lock_guard lock(mutex_);
    if (const hip::Error error = load(runtime, device)) return error;
    const auto [name, holds_tiles] = kKernels[kernel];
    const std::string symbol = std::string("rdna35_") + name + (kIsBf16 ? "_bf16_" : "_fp16_") +
                               std::to_string(holds_tiles ? *width : kPlainWidth);
    const hip::Error error = runtime.hipModuleGetFunction(function, module_, symbol.c_str());
    if (!error) known = *function;
    return error;
  }

 private:
  static constexpr bool kIsBf16 = Type == DType::kBFloat16;

  hip::Error load(const hip::Runtime& runtime, int device) {
    if (module_) return {};
    const rdna::TargetCode& code = *std::ranges::find(
        rdna::embedded_code(), runtime.gpus[device].architecture, &rdna::TargetCode::target);
    // A copy, because HIP 6 reopens the file that holds an image, and cuts its path at a space.
    const std::span<const char> embedded = kIsBf16 ? code.bf16 : code.fp16;
    image_.assign(embedded.begin(), embedded.end());
    hip::Module module;
    const hip::Error error = runtime.hipModuleLoadData(&module, image_.data());
    if (!error) module_ = module;
    return error;
  }

  std::mutex mutex_;
  std::vector<char> image_;  // HIP goes on reading it
  hip::Module module_ = nullptr;
  std::atomic<hip::Function> functions_[std::size(kKernels)][std::size(kWidths)] = {};
};

Status failed(const hip::Runtime& runtime, const char* step, hip::Error error) {
  runtime.hipGetLastError();  // or the caller's next launch would report it again
  return {Status::Code::kLaunchFailed, std::string(step) + runtime.hipGetErrorString(error)};
}

}  // namespace

// check_device() has passed, so there is a runtime, and code for the current device.
template <DType Type>
Status launch_on_gpu(const Launch& launch, const Execution& execution) {
  const hip::Runtime& runtime = *hip::Runtime::find();
  // Never unloaded: a captured graph may hold a kernel until the process ends.
  static auto* const kernels = new DeviceKernels<Type>[runtime.gpus.size()];
  const int device = current_gpu();
  hip::Function function;
  if (const hip::Error error = kernels[device].find(runtime, device, launch, &function)) {
    return failed(runtime, "HIP could not load the kernels: ", error);
  }
  // Drivers reset a GPU whose launch takes seconds. In the model, this budget is about a third of a
  // second on gfx1150, the slowest for its size.
  constexpr int kResident = 4, kBudget = 40'000;
  const int workers = kResident * std::max(runtime.gpus[device].processors, 1);
  return launch.in_parts(workers, kBudget, [&](Launch part) {
    void* arguments[] = {const_cast<void*>(part.job), &part.first_item};
    const hip::Error error = runtime.hipModuleLaunchKernel(
        function, part.items, 1, 1, rdna::kWorkgroupThreads, 1, 1, 0,
        static_cast<hip::Stream>(execution.stream), arguments, nullptr);
    return error ? failed(runtime, "HIP launch: ", error) : Status{};
  });
}
template Status launch_on_gpu<DType::kBFloat16>(const Launch&, const Execution&);
template Status launch_on_gpu<DType::kFloat16>(const Launch&, const Execution&);

}  // namespace rdna35
