// An entry point for each of the core's kernels, such as rdna35_Attention_bf16_128. It is compiled
// for the device alone, once with RDNA35_TYPE=bf16 and once with fp16.
#include "hip/engine.h"
// The engine goes first: it brings the HIP runtime's header.
#include "core/host/dispatch.h"
#include "hip/code_objects.h"

namespace rdna35::rdna {

constexpr DType bf16 [[maybe_unused]] = DType::kBFloat16, fp16 [[maybe_unused]] = DType::kFloat16;

// The first argument, where it lies. By its name, clang would copy a large job to scratch memory.
template <class Job>
RDNA35_INLINE const Job& first_argument() {
  return *(const Job*)__builtin_amdgcn_kernarg_segment_ptr();
}

#define RDNA35_ENTRY_POINT(width, name, type)                                                  \
  extern "C" __global__ __launch_bounds__(                                                     \
      kWorkgroupThreads) void rdna35_##name##_##type##_##width(name<Engine<type, width>>::Job, \
                                                               int first_item) {               \
    using K = name<Engine<type, width>>;                                                       \
    static_assert(K::Engine::kThreads == kWorkgroupThreads);                                   \
    __shared__ K::Shared shared;                                                               \
    K::run(first_argument<K::Job>(), first_item + blockIdx.x, shared);                         \
  }
#define RDNA35_AT_WIDTH(...) RDNA35_ENTRY_POINT(__VA_ARGS__)  // expands RDNA35_TYPE first
#define RDNA35_PLAIN(name) RDNA35_AT_WIDTH(64, name, RDNA35_TYPE)
#define RDNA35_TILED(name) RDNA35_WIDTHS(RDNA35_AT_WIDTH, name, RDNA35_TYPE)

RDNA35_PLAIN_KERNELS(RDNA35_PLAIN)
RDNA35_TILE_KERNELS(RDNA35_TILED)

}  // namespace rdna35::rdna
