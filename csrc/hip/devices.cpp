#include "rdna35/devices.h"

#include <hip/hip_runtime_api.h>

#include <cstring>

#include "core/backend.h"

namespace rdna35 {

std::string gpu_engine() { return "rdna"; }

std::vector<std::string> gpu_targets() { return {RDNA35_HIP_TARGETS}; }

int current_gpu() {
  int index;
  return hipGetDevice(&index) == hipSuccess ? index : -1;
}

std::string gpu_architecture(int index) {
  // Every call checks its device, and HIP is slow to describe one.
  static const std::vector<std::string> architectures = [] {
    int count;
    std::vector<std::string> names(hipGetDeviceCount(&count) == hipSuccess ? count : 0);
    for (size_t i = 0; i < names.size(); ++i) {
      hipDeviceProp_t properties;
      if (hipGetDeviceProperties(&properties, i) != hipSuccess) continue;
      names[i].assign(properties.gcnArchName, std::strcspn(properties.gcnArchName, ":"));
    }
    return names;
  }();
  return static_cast<size_t>(index) < architectures.size() ? architectures[index] : "";
}

}  // namespace rdna35
