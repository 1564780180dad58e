#include <immintrin.h>

#include "cpu/launch.h"

namespace rdna35::cpu {
namespace {

struct Avx512 {
  using Real = float __attribute__((vector_size(64)));
  using Int = int32_t __attribute__((vector_size(64)));
  using Bits = uint32_t __attribute__((vector_size(64)));
  static constexpr int kRegisters = 32;
  static constexpr bool kHasBf16 = true;

  static Bits load_halves(const Bits16* from) {
    return Bits(_mm512_maskz_cvtepu16_epi32(0xffff, _mm256_loadu_epi16(from)));
  }
  static Bits round_to_bf16(Real even, Real odd) {
    return (Bits(even) + 0x8000) >> 16 | ((Bits(odd) + 0x8000) & 0xffff0000);
  }
  static Real dot_bf16(Real sum, Bits a, Bits b) {
    return _mm512_dpbf16_ps(sum, __m512bh(a), __m512bh(b));
  }
};

}  // namespace

Status launch_avx512(const Launch& launch, const Execution& execution) {
  return Runner<Avx512>::launch(launch, execution);
}

}  // namespace rdna35::cpu
