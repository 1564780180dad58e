// All that the library assumes about the HIP runtime. It is the same in HIP 6 and 7, and
// tests/emulator/hip_abi.cpp holds it against HIP's own header.
#pragma once

struct ihipModule_t;
struct ihipModuleSymbol_t;
struct ihipStream_t;

namespace rdna35::hip {

using Error = int;  // zero is success
using Module = ihipModule_t*;
using Function = ihipModuleSymbol_t*;
using Stream = ihipStream_t*;

// HIP gives the function that fills this a new name whenever the layout changes.
struct alignas(8) DeviceProperties {
  char before[388];
  int processors;  // on RDNA, workgroup processors
  char between[768];
  char architecture[256];  // such as "gfx1151" or "gfx942:sramecc+:xnack-"
  char after[56];
};

#define RDNA35_HIP_FUNCTIONS(X)                                                              \
  X(hipGetDevice, Error(int*))                                                               \
  X(hipGetDeviceCount, Error(int*))                                                          \
  X(hipGetDevicePropertiesR0600, Error(DeviceProperties*, int))                              \
  X(hipGetErrorString, const char*(Error))                                                   \
  X(hipGetLastError, Error())                                                                \
  X(hipModuleLoadData, Error(Module*, const void*))                                          \
  X(hipModuleGetFunction, Error(Function*, Module, const char*))                             \
  X(hipModuleLaunchKernel, Error(Function, unsigned, unsigned, unsigned, unsigned, unsigned, \
                                 unsigned, unsigned, Stream, void**, void**))

}  // namespace rdna35::hip
