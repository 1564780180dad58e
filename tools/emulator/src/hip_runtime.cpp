// A stand-in for libamdhip64. Device memory is host memory and every call is synchronous. Launches
// go to runtime.py, which finds the kernel's code and runs it on the interpreter.
#include <hip/hip_runtime_api.h>

#include <cstdint>
#include <cstdio>
#include <cstring>
#include <iterator>
#include <mutex>
#include <string>
#include <unordered_map>
#include <utility>

#ifndef _WIN32
#include <dlfcn.h>
#endif

namespace {

constexpr const char* kDevices[] = {"gfx1151", "gfx1100", "gfx1201", "gfx1150", "gfx1030"};
constexpr int kProcessors[] = {20, 48, 32, 8, 40};
constexpr int kDeviceCount = std::size(kDevices);
constexpr int kMaxThreadsPerBlock = 1024;
constexpr int kLdsBytes = 64 * 1024;

// What the compiler passes to __hipRegisterFatBinary.
struct FatBinaryWrapper {
  uint32_t magic;
  uint32_t version;
  void* bundle;
};

struct Kernel {
  const void* image;  // an offload bundle or a code object
  const char* name;
};

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t dynamic_lds_bytes;
  hipStream_t stream;
};

// Mirrored in runtime.py.
struct LaunchRequest {
  Kernel kernel;
  const char* target;
  Configuration configuration;
  void** arguments;
};

using Launcher = hipError_t (*)(const LaunchRequest*);

Launcher launcher = nullptr;
std::mutex kernels_mutex;
std::unordered_map<const void*, Kernel> kernels;  // By the address of the host stub.

thread_local int current_device = 0;
thread_local Configuration pushed_configuration;
thread_local hipError_t last_error = hipSuccess;
thread_local std::string last_fault;

hipError_t record(hipError_t error) {
  if (error != hipSuccess) last_error = error;
  return error;
}

bool is_device(int device) { return device >= 0 && device < kDeviceCount; }

bool is_launchable(dim3 grid, dim3 block) {
  const auto fits = [](uint64_t blocks, uint64_t threads) {
    return blocks * threads > 0 && blocks * threads <= UINT32_MAX;
  };
  return fits(grid.x, block.x) && fits(grid.y, block.y) && fits(grid.z, block.z) &&
         uint64_t{block.x} * block.y * block.z <= kMaxThreadsPerBlock;
}

hipError_t launch(Kernel kernel, Configuration configuration, void** arguments) {
  if (!is_launchable(configuration.grid, configuration.block)) {
    return record(hipErrorInvalidConfiguration);
  }
  const LaunchRequest request = {kernel, kDevices[current_device], configuration, arguments};
  if (launcher) return record(launcher(&request));
  last_fault = "the emulator is not loaded: launch inside `with emulator.device(...)`";
  return record(hipErrorLaunchFailure);
}

}  // namespace

// As in HIP, a module and its functions serve only the device that was current when it was loaded.
struct ihipModule_t {
  const void* image;
  int device;
};

struct ihipModuleSymbol_t {
  const ihipModule_t* module;
  std::string name;
};

extern "C" {

void emulator_set_launcher(Launcher function) { launcher = function; }

// Sets the text of hipErrorLaunchFailure.
void emulator_set_fault(const char* text) { last_fault = text; }

int emulator_device_index(const char* target) {
  for (int device = 0; device < kDeviceCount; ++device) {
    if (std::strcmp(kDevices[device], target) == 0) return device;
  }
  return -1;
}

void* __hipRegisterFatBinary(const FatBinaryWrapper* wrapper) { return wrapper->bundle; }

void __hipUnregisterFatBinary(void*) {}

void __hipRegisterFunction(void* bundle, const void* stub, char*, const char* name, ...) {
  const std::lock_guard lock(kernels_mutex);
  kernels[stub] = {bundle, name};
}

// Kernels find their constants in the code object.
void __hipRegisterVar(void*, ...) {}

hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t lds_bytes, hipStream_t stream) {
  pushed_configuration = {grid, block, lds_bytes, stream};
  return hipSuccess;
}

hipError_t __hipPopCallConfiguration(dim3* grid, dim3* block, size_t* lds_bytes,
                                     hipStream_t* stream) {
  *grid = pushed_configuration.grid;
  *block = pushed_configuration.block;
  *lds_bytes = pushed_configuration.dynamic_lds_bytes;
  *stream = pushed_configuration.stream;
  return hipSuccess;
}

hipError_t hipLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments,
                           size_t lds_bytes, hipStream_t stream) {
  std::unique_lock lock(kernels_mutex);
  if (!kernels.contains(stub)) return record(hipErrorInvalidDeviceFunction);
  const Kernel kernel = kernels[stub];
  lock.unlock();
  return launch(kernel, {grid, block, lds_bytes, stream}, arguments);
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
  // What HIP 6.0 loads without a bundle: a 64-bit ELF file for HSA, in code object version 4 or 5.
  constexpr char kElfForHsa[] = "\177ELF\2\1\1\100";
  const char* const header = static_cast<const char*>(image);
  if (std::memcmp(header, kElfForHsa, 8) != 0 || (header[8] != 2 && header[8] != 3)) {
    return record(hipErrorInvalidImage);
  }
#ifndef _WIN32
  // HIP 6 reopens the file that holds the image, by a path that it cuts at the first space.
  if (Dl_info file; dladdr(image, &file) && std::strchr(file.dli_fname, ' ')) {
    return record(hipErrorFileNotFound);
  }
#endif
  *module = new ihipModule_t{image, current_device};
  return hipSuccess;
}

hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t module, const char* name) {
  if (module->device != current_device) return record(hipErrorInvalidDevice);
  *function = new ihipModuleSymbol_t{module, name};
  return hipSuccess;
}

hipError_t hipModuleLaunchKernel(hipFunction_t function, unsigned grid_x, unsigned grid_y,
                                 unsigned grid_z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned lds_bytes, hipStream_t stream,
                                 void** arguments, void** extra) {
  if (function->module->device != current_device) return record(hipErrorInvalidDevice);
  if (extra) return record(hipErrorNotSupported);
  return launch({function->module->image, function->name.c_str()},
                {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, lds_bytes, stream},
                arguments);
}

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

const char* hipGetErrorString(hipError_t error) {
  switch (error) {
    case hipSuccess:
      return "no error";
    case hipErrorLaunchFailure:
      return last_fault.c_str();
    case hipErrorInvalidConfiguration:
      return "invalid configuration argument";
    case hipErrorInvalidDevice:
      return "invalid device ordinal";
    case hipErrorInvalidDeviceFunction:
      return "invalid device function";
    case hipErrorInvalidImage:
      return "device kernel image is invalid";
    case hipErrorNoBinaryForGpu:
      return "no kernel image is available for execution on the device";
    case hipErrorNotSupported:
      return "operation not supported";
    default:
      return "unknown error";
  }
}

hipError_t hipGetDeviceCount(int* count) {
  *count = kDeviceCount;
  return hipSuccess;
}

hipError_t hipGetDevice(int* device) {
  *device = current_device;
  return hipSuccess;
}

hipError_t hipSetDevice(int device) {
  if (!is_device(device)) return record(hipErrorInvalidDevice);
  current_device = device;
  return hipSuccess;
}

hipError_t hipGetDevicePropertiesR0600(hipDeviceProp_tR0600* properties, int device) {
  if (!is_device(device)) return record(hipErrorInvalidDevice);
  *properties = {};
  std::snprintf(properties->name, sizeof properties->name, "Emulated %s", kDevices[device]);
  std::snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "%s:xnack-",
                kDevices[device]);
  properties->multiProcessorCount = kProcessors[device];
  properties->warpSize = 32;
  properties->maxThreadsPerBlock = kMaxThreadsPerBlock;
  properties->sharedMemPerBlock = kLdsBytes;
  return hipSuccess;
}

// The rest is what comfy-kitchen's library needs in order to load and run its attention.

hipError_t hipMemsetAsync(void* destination, int value, size_t bytes, hipStream_t) {
  std::memset(destination, value, bytes);
  return hipSuccess;
}

hipError_t hipMemcpyAsync(void* destination, const void* source, size_t bytes, hipMemcpyKind,
                          hipStream_t) {
  std::memmove(destination, source, bytes);
  return hipSuccess;
}

hipError_t hipStreamSynchronize(hipStream_t) { return hipSuccess; }

hipError_t hipDeviceGetAttribute(int*, hipDeviceAttribute_t, int) {
  return record(hipErrorNotSupported);
}

hipError_t hipFuncSetAttribute(const void*, hipFuncAttribute, int) {
  return record(hipErrorNotSupported);
}

hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int*, const void*, int, size_t) {
  return record(hipErrorNotSupported);
}

}  // extern "C"
