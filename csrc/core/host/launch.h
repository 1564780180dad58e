// What the host hands to an engine.
#pragma once

#include <algorithm>

#include "core/kernel_list.h"
#include "core/portable.h"

namespace rdna35 {

// `items` workgroups of one kernel.
struct Launch {
  Kernel kernel;
  DType dtype;
  int width;
  int64_t items;    // fits an int once Plan::check has passed
  const void* job;  // the kernel's Job, which is its only argument
  // No item takes longer than attention to so many key blocks of 128 channels.
  int64_t item_cost;
  int first_item = 0;

  // Calls start(part) for runs of the items, so that each of `workers` gets at most `budget` of
  // that cost in a run, or else one item.
  template <class Start>
  Status in_parts(int workers, int64_t budget, Start start) const {
    const int64_t most = workers * std::max<int64_t>(budget / item_cost, 1);
    for (Launch part = *this; part.first_item < items; part.first_item += part.items) {
      part.items = std::min(most, items - part.first_item);
      if (Status status = start(part); !status.ok()) return status;
    }
    return {};
  }
};

}  // namespace rdna35
