// torch.ops.rdna35.
#pragma once

#include <cstdint>

namespace rdna35::bindings {

// What only Python can give. Either may be null.
struct PythonHooks {
  // torch's current stream on that GPU, if torch's GPU library does not export its getter.
  void* (*current_stream)(int32_t device_index) = nullptr;
  // If this is true, Python raises as soon as the operator returns, so no one sees its result.
  bool (*interrupted)() = nullptr;
};

void register_library(PythonHooks hooks);

}  // namespace rdna35::bindings
