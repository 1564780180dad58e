#include "in_flight.h"

namespace emulator {
namespace {

bool returns_in_order(int queue) { return queue != kScalarMemoryQueue; }

}  // namespace

void InFlight::fail() { throw Fault("register used before its load was waited for"); }

void InFlight::issue(const Instruction& instruction) {
  queues_[instruction.queue].push_back(&instruction);
  if (!instruction.loads) return;
  if (instruction.loaded.intersects(awaited_)) {
    // Two loads may share a register only if the later one is sure to land last.
    for (int queue = 0; queue < kNoQueue; ++queue) {
      const bool ordered = queue == instruction.queue && returns_in_order(queue);
      if (!ordered && instruction.loaded.intersects(awaited_by_queue_[queue])) fail();
    }
  }
  awaited_by_queue_[instruction.queue] |= instruction.loaded;
  awaited_ |= instruction.loaded;
  any_awaited_ = true;
}

void InFlight::hold_lds_place() {
  static const Instruction loading_nothing = [] {
    Instruction instruction;
    instruction.loads = true;
    return instruction;
  }();
  queues_[kLdsQueue].push_back(&loading_nothing);
}

void InFlight::wait(Queue queue, size_t allowed) {
  auto& instructions = queues_[queue];
  if (instructions.size() <= allowed || (allowed > 0 && !returns_in_order(queue))) return;
  instructions.erase(instructions.begin(), instructions.end() - allowed);

  RegisterSet remaining;
  for (const Instruction* instruction : instructions) remaining |= instruction->loaded;
  awaited_by_queue_[queue] = remaining;
  for (const RegisterSet& registers : awaited_by_queue_) remaining |= registers;
  awaited_ = remaining;
  any_awaited_ = awaited_.intersects(awaited_);
}

bool InFlight::has_lds_store() const {
  return !std::ranges::all_of(queues_[kLdsQueue], &Instruction::loads);
}

void InFlight::clear() {
  for (const Queue queue : {kVectorMemoryQueue, kLdsQueue, kScalarMemoryQueue}) wait(queue, 0);
}

}  // namespace emulator
