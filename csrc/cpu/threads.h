// Hands out the items of a launch to threads, one at a time.
#pragma once

#include <thread>

#include "core/host/launch.h"

namespace rdna35::cpu {

inline int cores() {
  static const int count = std::max(std::thread::hardware_concurrency(), 1u);
  return count;
}

using RunItem = void (*)(const void* job, int item);

void run_items(RunItem run_item, const Launch& launch, const Execution& execution);

}  // namespace rdna35::cpu
