#include "hip/runtime.h"

#include <atomic>
#include <cstring>
#include <mutex>
#include <optional>

#include "platform/loaded_libraries.h"

namespace rdna35::hip {
namespace {

std::optional<Runtime> functions_in(std::string_view library) {
  Runtime runtime;
#define RDNA35_FIND(name, ...)                             \
  runtime.name = find_loaded<__VA_ARGS__>(library, #name); \
  if (!runtime.name) return {};
  RDNA35_HIP_FUNCTIONS(RDNA35_FIND)
#undef RDNA35_FIND
  return runtime;
}

std::vector<Gpu> gpus_of(const Runtime& runtime) {
  int count;
  std::vector<Gpu> gpus(runtime.hipGetDeviceCount(&count) ? 0 : count);
  for (size_t i = 0; i < gpus.size(); ++i) {
    DeviceProperties properties;
    if (runtime.hipGetDevicePropertiesR0600(&properties, i)) continue;
    gpus[i] = {{properties.architecture, std::strcspn(properties.architecture, ":")},
               properties.processors};
  }
  return gpus;
}

}  // namespace

const Runtime* Runtime::find() {
  static std::atomic<const Runtime*> found;  // never freed, so that a call at exit is safe
  if (found) return found;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  // A process may hold two runtimes, and torch's streams belong to the one that c10_hip links.
  for (const char* library : {"c10_hip", "amdhip64"}) {
    if (found) break;
    if (std::optional<Runtime> runtime = functions_in(library)) {
      runtime->gpus = gpus_of(*runtime);
      found = new Runtime(*runtime);
    }
  }
  return found;
}

}  // namespace rdna35::hip
