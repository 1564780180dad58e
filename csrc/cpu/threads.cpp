#include "cpu/threads.h"

#include <algorithm>
#include <atomic>
#include <thread>

namespace rdna35::cpu {

void run_items(RunItem run_item, const Launch& launch, const Execution& execution) {
  const int items = launch.items;
  std::atomic<int> next = 0;
  auto work = [&] {
    for (int item = next++; item < items; item = next++)
      run_item(launch.job, launch.first_item + item);
  };
  if (execution.run_on_threads && items > 1) {
    return execution.run_on_threads([](void* task) { (*static_cast<decltype(work)*>(task))(); },
                                    &work);
  }
  std::vector<std::jthread> helpers;
  for (int i = 1; i < std::min(cores(), items); ++i) helpers.emplace_back(work);
  work();
}

}  // namespace rdna35::cpu
