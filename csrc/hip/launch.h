// Starts the core's kernels on an RDNA GPU.
#pragma once

#include "hip/engine.h"
// The engine goes first: it brings the HIP runtime's header.
#include "core/backend.h"
#include "core/dispatch.h"

namespace rdna35 {
namespace rdna {

template <class K>
__global__ __launch_bounds__(K::Engine::kThreads) void kernel(const typename K::Job job) {
  __shared__ typename K::Shared shared;
  K::run(job, blockIdx.x, shared);
}

struct Runner {
  template <class K>
  static Status start(const typename K::Job& job, int items, const Execution& execution) {
    void* arguments[] = {const_cast<typename K::Job*>(&job)};
    const hipError_t error =
        hipLaunchKernel(reinterpret_cast<const void*>(kernel<K>), items, K::Engine::kThreads,
                        arguments, 0, static_cast<hipStream_t>(execution.stream));
    if (error == hipSuccess) return {};
    static_cast<void>(hipGetLastError());  // or the caller's next launch would report it again
    return {Status::Code::kLaunchFailed, std::string("HIP launch: ") + hipGetErrorString(error)};
  }
};

}  // namespace rdna

template <DType Type>
Status launch_on_gpu(const Launch& launch, const Execution& execution) {
  return Dispatch<rdna::Engine, rdna::Runner, Type>::run(launch, execution);
}

}  // namespace rdna35
