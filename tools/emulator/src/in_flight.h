// A wave's memory instructions that no wait has covered yet. The emulator completes them at once,
// so only this bookkeeping can notice a missing wait.
#pragma once

#include <vector>

#include "instruction.h"

namespace emulator {

class InFlight {
 public:
  void check_and_issue(const Instruction& instruction) {
    if (any_awaited_ && instruction.used.intersects(awaited_)) fail();
    if (instruction.queue != kNoQueue) issue(instruction);
    if (instruction.flat) hold_lds_place();
  }

  // Returns once at most `allowed` instructions of the queue are in flight.
  void wait(Queue queue, size_t allowed);

  size_t size(Queue queue) const { return queues_[queue].size(); }
  bool has_lds_store() const;
  bool has_global_load() const { return !queues_[kVectorMemoryQueue].empty(); }
  void clear();

 private:
  [[noreturn]] static void fail();
  void hold_lds_place();
  void issue(const Instruction& instruction);

  std::vector<const Instruction*> queues_[kNoQueue];  // Oldest first.
  RegisterSet awaited_by_queue_[kNoQueue];
  RegisterSet awaited_;
  bool any_awaited_ = false;
};

}  // namespace emulator
