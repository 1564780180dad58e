// The HIP runtime that the process has loaded, and its GPUs.
#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "hip/runtime_abi.h"

namespace rdna35::hip {

struct Gpu {
  std::string architecture;
  int processors;
};

struct Runtime {
  // Null until the process loads one.
  static const Runtime* find();

#define RDNA35_POINTER(name, ...) std::add_pointer_t<__VA_ARGS__> name = nullptr;
  RDNA35_HIP_FUNCTIONS(RDNA35_POINTER)
#undef RDNA35_POINTER

  // By device index. Every call checks its device, and HIP is slow to describe one.
  std::vector<Gpu> gpus;
};

}  // namespace rdna35::hip
