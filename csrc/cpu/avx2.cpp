#include <immintrin.h>

#include "cpu/launch.h"

namespace rdna35::cpu {
namespace {

struct Avx2 {
  using Real = float __attribute__((vector_size(32)));
  using Int = int32_t __attribute__((vector_size(32)));
  using Bits = uint32_t __attribute__((vector_size(32)));
  static constexpr int kRegisters = 16;
  static constexpr bool kHasBf16 = false;

  static Bits load_halves(const Bits16* from) {
    return Bits(_mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
  }
};

}  // namespace

Status launch_avx2(const Launch& launch, const Execution& execution) {
  return Runner<Avx2>::launch(launch, execution);
}

}  // namespace rdna35::cpu
