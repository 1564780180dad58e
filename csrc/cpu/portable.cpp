#include "cpu/launch.h"

namespace rdna35::cpu {
namespace {

struct Portable {
  using Real = float __attribute__((vector_size(16)));
  using Int = int32_t __attribute__((vector_size(16)));
  using Bits = uint32_t __attribute__((vector_size(16)));
  static constexpr int kRegisters = 16;
  static constexpr bool kHasBf16 = false;

  static Bits load_halves(const Bits16* from) { return Bits{from[0], from[1], from[2], from[3]}; }
};

}  // namespace

Status launch_portable(const Launch& launch, const Execution& execution) {
  return Runner<Portable>::launch(launch, execution);
}

}  // namespace rdna35::cpu
