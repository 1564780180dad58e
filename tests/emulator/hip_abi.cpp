// Compiles only if the library's declarations of HIP agree with HIP's own header.
#include <hip/hip_runtime_api.h>

#include <cstddef>
#include <type_traits>

#include "hip/runtime_abi.h"

namespace rdna35::hip {

static_assert(sizeof(Error) == sizeof(hipError_t) && hipSuccess == 0);
static_assert(sizeof(DeviceProperties) == sizeof(hipDeviceProp_tR0600));
static_assert(alignof(DeviceProperties) == alignof(hipDeviceProp_tR0600));
static_assert(offsetof(DeviceProperties, processors) ==
              offsetof(hipDeviceProp_tR0600, multiProcessorCount));
static_assert(offsetof(DeviceProperties, architecture) ==
              offsetof(hipDeviceProp_tR0600, gcnArchName));

template <class Theirs>
using Ours = std::conditional_t<
    std::is_same_v<Theirs, hipError_t>, Error,
    std::conditional_t<std::is_same_v<Theirs, hipDeviceProp_tR0600*>, DeviceProperties*, Theirs>>;

template <class Result, class... Arguments>
auto in_our_types(Result (*)(Arguments...)) -> Ours<Result> (*)(Ours<Arguments>...);

#define RDNA35_SAME(name, ...) \
  static_assert(std::is_same_v<decltype(in_our_types(::name)), std::add_pointer_t<__VA_ARGS__>>);
RDNA35_HIP_FUNCTIONS(RDNA35_SAME)

}  // namespace rdna35::hip
