// Starts the core's kernels on a Hopper GPU.
#pragma once

#include "cuda/engine.h"
// The engine goes first: it brings the CUDA runtime's header.
#include "core/host/backend.h"
#include "core/host/dispatch.h"

namespace rdna35 {
namespace hopper {

// A workgroup waits for its own products, so it takes neighbours to keep the tensor cores busy.
template <class K>
inline constexpr int kResident = K::Engine::kWidth <= 64    ? 4
                                 : K::Engine::kWidth <= 128 ? 3
                                                            : 2;
// A kernel that waits for memory instead wants more of them.
template <class K>
  requires(K::kWaitsForMemory && K::Engine::kWidth <= 128)
inline constexpr int kResident<K> = 5;

template <class K>
__global__ __launch_bounds__(K::Engine::kThreads, kResident<K>) void kernel(const __grid_constant__
                                                                            typename K::Job job) {
  extern __shared__ __align__(kSwizzlePeriod) unsigned char shared[];
  await_earlier_launch();
  K::run(job, blockIdx.x, *reinterpret_cast<typename K::Shared*>(shared));
}

// It takes every launch whole: a Hopper GPU drives no display, so nothing limits a launch's time.
struct Runner {
  template <class K>
  static Status start(const typename K::Job& job, const Launch& launch,
                      const Execution& execution) {
    constexpr int kShared = sizeof(typename K::Shared), kDefaultSharedLimit = 48 << 10;
    cudaError_t error = cudaSuccess;
    if (kShared > kDefaultSharedLimit) {
      error = cudaFuncSetAttribute(kernel<K>, cudaFuncAttributeMaxDynamicSharedMemorySize, kShared);
    }
    if (error == cudaSuccess) {
      // The launch is then set up while the one before it ends.
      cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
      early.val.programmaticStreamSerializationAllowed = true;
      const cudaLaunchConfig_t config{unsigned(launch.items),
                                      K::Engine::kThreads,
                                      kShared,
                                      static_cast<cudaStream_t>(execution.stream),
                                      &early,
                                      1};
      error = cudaLaunchKernelEx(&config, kernel<K>, job);
    }
    if (error == cudaSuccess) return {};
    cudaGetLastError();  // or the caller's next launch would report it again
    return {Status::Code::kLaunchFailed, std::string("CUDA launch: ") + cudaGetErrorString(error)};
  }
};

}  // namespace hopper

template <DType Type>
Status launch_on_gpu(const Launch& launch, const Execution& execution) {
  return Dispatch<hopper::Engine, hopper::Runner, Type>::run(launch, execution);
}

}  // namespace rdna35
