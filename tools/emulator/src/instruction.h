// A decoded instruction: everything that can be worked out before a wave runs it.
#pragma once

#include <array>
#include <memory>
#include <stdexcept>
#include <string>

#include "numbers.h"

namespace emulator {

struct Wave;
struct Instruction;

// Something the hardware would not run, would run unpredictably, or that is not modelled.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

constexpr int kLanes = 32;
constexpr u32 kAllLanes = ~0u;

// Scalar registers by their hardware numbers. SCC is given one, so that it can be an operand.
constexpr int kVcc = 106;
constexpr int kTtmp0 = 108;
constexpr int kM0 = 125;
constexpr int kExec = 126;
constexpr int kScc = 128;

// Three vector registers of the emulator's own follow the architectural ones.
constexpr int kVgprs = 256;
constexpr int kLaneIndexVgpr = kVgprs;
constexpr int kDppSourceVgpr = kVgprs + 1;
constexpr int kStagingVgpr = kVgprs + 2;

enum class Part : u8 { kWhole, kLow, kHigh };

struct Operand {
  // kOff is `off` or `null`: it reads as zero and discards writes.
  enum Kind : u8 { kOff, kVector, kScalar, kInteger, kFloat };

  Kind kind = kOff;
  Part part = Part::kWhole;
  bool negate = false;
  bool absolute = false;
  bool widen_f16 = false;  // An f16 source of a mixed-precision instruction.
  u8 sign_bit = 31;
  u8 count = 1;  // Consecutive registers.
  u16 index = 0;
  u64 constant = 0;  // A kFloat holds an f64 until it is bound to a format.

  static Operand vgpr(u16 index) { return {.kind = kVector, .index = index}; }
  static Operand sgpr(u16 index) { return {.kind = kScalar, .index = index}; }
};

// Scalar registers and halves of vector registers.
class RegisterSet {
 public:
  void insert(const Operand& operand) {
    for (int index = operand.index; index < operand.index + operand.count; ++index) {
      if (operand.kind == Operand::kScalar && index < kScc) set(2 * kVgprs + index);
      if (operand.kind != Operand::kVector || index >= kVgprs) continue;
      if (operand.part != Part::kHigh) set(2 * index);
      if (operand.part != Part::kLow) set(2 * index + 1);
    }
  }

  void operator|=(const RegisterSet& other) {
    for (int i = 0; i < kWords; ++i) words_[i] |= other.words_[i];
  }

  bool intersects(const RegisterSet& other) const {
    u64 common = 0;
    for (int i = 0; i < kWords; ++i) common |= words_[i] & other.words_[i];
    return common != 0;
  }

 private:
  static constexpr int kWords = (2 * kVgprs + kScc) / 64;

  void set(int bit) { words_[bit / 64] |= u64{1} << bit % 64; }

  u64 words_[kWords] = {};
};

// What launches count. runtime.py names these in the same order.
enum class Category : u8 { kWmma, kVector, kLds, kMemory, kScalar, kWait };
constexpr int kCategories = 6;

// The counter that an asynchronous instruction holds until it completes.
enum Queue : u8 { kVectorMemoryQueue, kLdsQueue, kScalarMemoryQueue, kNoQueue };

// Which lane each lane reads, for DPP and ds_swizzle.
struct LanePattern {
  static constexpr i8 kNoLane = -1;

  std::array<i8, kLanes> source = {};
  u32 enabled = kAllLanes;
};

using Execute = void (*)(Wave&, const Instruction&);

struct Instruction {
  static constexpr int kMaxOperands = 6;

  Execute execute = nullptr;
  Category category = Category::kScalar;
  Queue queue = kNoQueue;
  bool loads = false;  // Operand 0 arrives when `queue` is waited for.
  bool flat = false;   // It also takes a place in the LDS queue, which waits count on.
  bool clamp = false;
  f32 output_scale = 1;
  i32 immediates[2] = {};  // Address offsets, wait counts or flags, as `execute` defines.
  int operand_count = 0;
  std::array<Operand, kMaxOperands> operands;
  RegisterSet used;    // Must have no load in flight.
  RegisterSet loaded;  // Operand 0, if `loads`.

  // A dual-issue or packed instruction runs both parts; DPP permutes lanes and runs the first.
  std::unique_ptr<Instruction> parts[2];
  LanePattern pattern;

  u64 address = 0;
  u32 first_word = 0;
  std::string text;
  std::string decode_error;  // Raised only if a wave gets here.

  void append(const Operand& operand) {
    if (operand_count == kMaxOperands) throw Fault("too many operands");
    operands[operand_count++] = operand;
  }
};

}  // namespace emulator
