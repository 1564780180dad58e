// Loads, stores and atomics on global memory, LDS and scratch.
#include <cstring>

#include "global_memory.h"
#include "lds.h"
#include "operands.h"
#include "traffic.h"

namespace emulator {
namespace {

enum class Space { kGlobal, kLds, kScratch };

// Host addresses of the active lanes' data.
using Pointers = PerLane<u8*>;

struct Request {
  const Operand& address;
  const Operand& base;  // The scalar part of a global or scratch address.
  i32 offset;
  u32 bytes;
  Access access;
};

void locate_global(Wave& wave, const Request& request, Pointers& pointers) {
  const Lanes& low = wave.vgpr[request.address.index];
  const Lanes& high = wave.vgpr[request.address.index + 1];
  const u64 base = read_scalar64(wave, request.base) + request.offset;
  const u32 high_mask = request.address.count == 2 ? ~0u : 0;
  const u64 exec = wave.exec();
  u64 lowest = ~u64{0}, highest = 0;
  for (u64 lane = 0; lane < kLanes; ++lane) {
    const u64 address = base + (low[lane] | u64{high[lane] & high_mask} << 32);
    const u64 active = -(exec >> lane & 1);
    pointers[lane] = reinterpret_cast<u8*>(address);
    lowest = std::min(lowest, address | ~active);
    highest = std::max(highest, address & active);
  }
  // Nearly always, one range holds every lane.
  const bool write = request.access != kRead;
  const u64 end = highest + request.bytes;
  if (end > highest && wave.global->allows(lowest, end - lowest, write)) return;
  for_each_lane(exec, [&](int lane) {
    wave.global->check(reinterpret_cast<u64>(pointers[lane]), request.bytes, write);
  });
}

void locate_lds(Wave& wave, const Request& request, Pointers& pointers) {
  if (wave.barrier_signalled) throw Fault("LDS access inside a split barrier is not modelled");
  const Lanes& addresses = wave.vgpr[request.address.index];
  for_each_lane(wave.exec(), [&](int lane) {
    pointers[lane] =
        wave.lds->access(addresses[lane] + request.offset, request.bytes, request.access);
  });
}

void locate_scratch(Wave& wave, const Request& request, Pointers& pointers) {
  Lanes buffer;
  const Lanes& addresses = read_lanes(wave, request.address, buffer);
  const u32 base = read_scalar(wave, request.base) + request.offset;
  const u64 lane_bytes = wave.scratch.size() / kLanes;
  for_each_lane(wave.exec(), [&](int lane) {
    const u64 address = base + addresses[lane];
    if (address + request.bytes > lane_bytes) throw Fault("scratch access out of bounds");
    pointers[lane] = &wave.scratch[lane * lane_bytes + address];
  });
}

// `which` picks one of the two offsets of a 2addr instruction.
template <Space kSpace>
Pointers locate(Wave& wave, const Instruction& instruction, u32 bytes, Access access,
                int which = 0) {
  const Request request = {instruction.operands[instruction.loads ? 1 : 0],
                           instruction.operands[instruction.operand_count - 1],
                           instruction.immediates[which], bytes, access};
  Pointers pointers;
  if constexpr (kSpace == Space::kGlobal) locate_global(wave, request, pointers);
  if constexpr (kSpace == Space::kLds) locate_lds(wave, request, pointers);
  if constexpr (kSpace == Space::kScratch) locate_scratch(wave, request, pointers);
  if (wave.traffic && kSpace == Space::kLds) wave.traffic->count_lds(pointers, wave.exec(), bytes);
  if (wave.traffic && kSpace == Space::kGlobal)
    wave.traffic->count_global(pointers, wave.exec(), bytes, access == kRead);
  if (wave.traffic && kSpace == Space::kScratch) wave.traffic->count_scratch(wave.exec(), bytes);
  return pointers;
}

template <class T>
T read_memory(const u8* pointer) {
  T value;
  std::memcpy(&value, pointer, sizeof value);
  return value;
}

// Moves kCount values of type T a lane, each to a register of its own, from kAddresses addresses.
template <Space kSpace, class T, int kCount, int kAddresses = 1>
void load(Wave& wave, const Instruction& instruction) {
  alignas(64) Lanes values[kAddresses][kCount] = {};
  for (int which = 0; which < kAddresses; ++which) {
    const Pointers pointers = locate<kSpace>(wave, instruction, kCount * sizeof(T), kRead, which);
    for_each_lane(wave.exec(), [&](int lane) {
      for (int i = 0; i < kCount; ++i) {
        values[which][i][lane] = read_memory<T>(pointers[lane] + i * sizeof(T));
      }
    });
  }
  for (int word = 0; word < kAddresses * kCount; ++word) {
    write_lanes(wave, instruction.operands[0], values[word / kCount][word % kCount], word);
  }
}

template <Space kSpace, class T, int kCount, int kAddresses = 1>
void store(Wave& wave, const Instruction& instruction) {
  for (int which = 0; which < kAddresses; ++which) {
    const Pointers pointers = locate<kSpace>(wave, instruction, kCount * sizeof(T), kWrite, which);
    const Operand& data = instruction.operands[1 + which];
    const Lanes* registers = &wave.vgpr[data.index];
    const int shift = data.part == Part::kHigh ? 16 : 0;
    for_each_lane(wave.exec(), [&](int lane) {
      T values[kCount];
      for (int i = 0; i < kCount; ++i) values[i] = registers[i][lane] >> shift;
      std::memcpy(pointers[lane], values, sizeof values);
    });
  }
}

template <Space kSpace, class Update>
void atomic(Wave& wave, const Instruction& instruction) {
  const Pointers pointers = locate<kSpace>(wave, instruction, sizeof(u32), kAtomic);
  const Lanes& data = wave.vgpr[instruction.operands[instruction.loads ? 2 : 1].index];
  Lanes before = {};
  for_each_lane(wave.exec(), [&](int lane) {
    before[lane] = read_memory<u32>(pointers[lane]);
    const u32 after = Update{}(before[lane], data[lane]);
    std::memcpy(pointers[lane], &after, sizeof after);
  });
  if (instruction.loads) write_lanes(wave, instruction.operands[0], before);
}

template <class T, int kCount>
void load_scalar(Wave& wave, const Instruction& instruction) {
  const auto& operands = instruction.operands;
  const i64 offset =
      operands[2].kind == Operand::kScalar ? read_scalar(wave, operands[2]) : operands[2].constant;
  const u64 address = read_scalar64(wave, operands[1]) + offset + instruction.immediates[0];
  // The hardware would drop the low bits and read other bytes than the source meant.
  if (address % sizeof(T) != 0) throw Fault("misaligned scalar load");
  wave.global->check(address, kCount * sizeof(T), false);
  for (int i = 0; i < kCount; ++i) {
    wave.sgpr[operands[0].index + i] =
        read_memory<T>(reinterpret_cast<u8*>(address) + i * sizeof(T));
  }
}

void decode_access(Instruction& instruction, Syntax& syntax, size_t operands) {
  for (const char* cache_policy : {"glc", "slc", "dlc", "th", "scope"}) {
    syntax.modifiers.take_flag(cache_policy);
  }
  instruction.immediates[0] = syntax.modifiers.take_value("offset");
  bind_operands(instruction, syntax, std::vector(operands, Format::kAny));
}

// `part` is the half of the data register that a 16-bit or 8-bit access uses.
Decoder vector_decoder(Space space, Execute execute, bool loads, bool stores,
                       Part part = Part::kWhole) {
  return [=](Instruction& instruction, Syntax& syntax) {
    instruction.execute = execute;
    instruction.loads = loads;
    const bool flat = space == Space::kGlobal && syntax.operands.size() == 1u + loads + stores;
    instruction.flat = flat;
    if (flat) syntax.operands.emplace_back();  // no scalar base
    instruction.queue = space == Space::kLds ? kLdsQueue : loads ? kVectorMemoryQueue : kNoQueue;
    decode_access(instruction, syntax, loads + 1 + stores + (space != Space::kLds));
    Operand& data = instruction.operands[loads ? 0 : 1];
    if (data.part == Part::kWhole) data.part = part;
  };
}

template <Space kSpace>
void add_loads_and_stores(InstructionSet& set, const std::string& prefix) {
  const auto add_load = [&](const std::string& name, Execute execute, Part part = Part::kWhole) {
    set.add(prefix + "_load_" + name, vector_decoder(kSpace, execute, true, false, part));
  };
  const auto add_store = [&](const std::string& name, Execute execute, Part part = Part::kWhole) {
    set.add(prefix + "_store_" + name, vector_decoder(kSpace, execute, false, true, part));
  };
  add_load("u8", load<kSpace, u8, 1>);
  add_load("i8", load<kSpace, i8, 1>);
  add_load("u16", load<kSpace, u16, 1>);
  add_load("i16", load<kSpace, i16, 1>);
  add_load("b32", load<kSpace, u32, 1>);
  add_load("b64", load<kSpace, u32, 2>);
  add_load("b96", load<kSpace, u32, 3>);
  add_load("b128", load<kSpace, u32, 4>);
  add_store("b8", store<kSpace, u8, 1>, Part::kLow);
  add_store("b16", store<kSpace, u16, 1>, Part::kLow);
  add_store("b32", store<kSpace, u32, 1>);
  add_store("b64", store<kSpace, u32, 2>);
  add_store("b96", store<kSpace, u32, 3>);
  add_store("b128", store<kSpace, u32, 4>);

  const auto d16 = [](const std::string& type, Part part) {
    const std::string half = part == Part::kHigh ? "d16_hi" : "d16";
    return kSpace == Space::kLds ? type + "_" + half : half + "_" + type;
  };
  for (const Part part : {Part::kLow, Part::kHigh}) {
    add_load(d16("u8", part), load<kSpace, u8, 1>, part);
    add_load(d16("i8", part), load<kSpace, i8, 1>, part);
    add_load(d16(kSpace == Space::kLds ? "u16" : "b16", part), load<kSpace, u16, 1>, part);
  }
  add_store(d16("b8", Part::kHigh), store<kSpace, u8, 1>, Part::kHigh);
  add_store(d16("b16", Part::kHigh), store<kSpace, u16, 1>, Part::kHigh);
}

Decoder two_address_decoder(Execute execute, bool loads, int offset_unit) {
  return [=](Instruction& instruction, Syntax& syntax) {
    instruction.execute = execute;
    instruction.loads = loads;
    instruction.queue = kLdsQueue;
    instruction.immediates[0] = offset_unit * syntax.modifiers.take_value("offset0");
    instruction.immediates[1] = offset_unit * syntax.modifiers.take_value("offset1");
    bind_operands(instruction, syntax, std::vector(loads ? 2 : 3, Format::kAny));
  };
}

template <int kWords>
void add_two_address(InstructionSet& set) {
  for (const int stride : {1, 64}) {
    const std::string name = (stride == 1 ? "b" : "stride64_b") + std::to_string(32 * kWords);
    const int unit = stride * kWords * sizeof(u32);
    set.add("ds_load_2addr_" + name,
            two_address_decoder(load<Space::kLds, u32, kWords, 2>, true, unit));
    set.add("ds_store_2addr_" + name,
            two_address_decoder(store<Space::kLds, u32, kWords, 2>, false, unit));
  }
}

void add_atomics(InstructionSet& set) {
  const auto add = [&]<class Update>(const std::string& name, const std::string& type, Update) {
    constexpr Execute kOnLds = atomic<Space::kLds, Update>;
    set.add("ds_" + name + "_" + type, vector_decoder(Space::kLds, kOnLds, false, true));
    set.add("ds_" + name + "_rtn_" + type, vector_decoder(Space::kLds, kOnLds, true, true));
    for (const std::string space : {"global", "flat"}) {
      const size_t operands = space == "flat" ? 3 : 4;  // if it returns the old value
      set.add(space + "_atomic_" + name + "_" + type,
              [=](Instruction& instruction, Syntax& syntax) {
                constexpr Execute kOnGlobal = atomic<Space::kGlobal, Update>;
                const bool returns = syntax.operands.size() == operands;
                vector_decoder(Space::kGlobal, kOnGlobal, returns, true)(instruction, syntax);
              });
    }
  };
  add("add", "u32", [](u32 a, u32 b) { return a + b; });
  add("sub", "u32", [](u32 a, u32 b) { return a - b; });
  add("min", "u32", [](u32 a, u32 b) { return smaller(a, b); });
  add("max", "u32", [](u32 a, u32 b) { return larger(a, b); });
  add("min", "i32", [](i32 a, i32 b) { return smaller(a, b); });
  add("max", "i32", [](i32 a, i32 b) { return larger(a, b); });
  add("and", "b32", [](u32 a, u32 b) { return a & b; });
  add("or", "b32", [](u32 a, u32 b) { return a | b; });
  add("xor", "b32", [](u32 a, u32 b) { return a ^ b; });
}

void add_scalar_loads(InstructionSet& set) {
  const auto add = [&](const std::string& name, Execute execute) {
    set.add("s_load_" + name, [=](Instruction& instruction, Syntax& syntax) {
      instruction.execute = execute;
      instruction.loads = true;
      instruction.queue = kScalarMemoryQueue;
      decode_access(instruction, syntax, 3);
    });
  };
  add("u8", load_scalar<u8, 1>);
  add("i8", load_scalar<i8, 1>);
  add("u16", load_scalar<u16, 1>);
  add("i16", load_scalar<i16, 1>);
  add("b32", load_scalar<u32, 1>);
  add("b64", load_scalar<u32, 2>);
  add("b96", load_scalar<u32, 3>);
  add("b128", load_scalar<u32, 4>);
  add("b256", load_scalar<u32, 8>);
  add("b512", load_scalar<u32, 16>);
}

}  // namespace

void add_memory(InstructionSet& set) {
  add_loads_and_stores<Space::kGlobal>(set, "global");
  // Flat accesses to LDS or scratch are not modelled: their addresses fault as unmapped.
  add_loads_and_stores<Space::kGlobal>(set, "flat");
  add_loads_and_stores<Space::kLds>(set, "ds");
  add_loads_and_stores<Space::kScratch>(set, "scratch");
  add_two_address<1>(set);
  add_two_address<2>(set);
  add_atomics(set);
  add_scalar_loads(set);
}

}  // namespace emulator
