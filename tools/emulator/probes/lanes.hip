// Instructions that plain C++ cannot ask for: exchanges between lanes, WMMA and arithmetic on
// bytes. Each kernel is one wave.
#include <hip/hip_runtime.h>

namespace {

// Lane l contributes 100 + l, and keeps -1 where it receives nothing.
__global__ void exchange(int* out) {
  const int lane = threadIdx.x;
  const int x = 100 + lane;
  int* row = out + lane;
  const auto put = [&](int value) {
    *row = value;
    row += 32;
  };
  put(__builtin_amdgcn_permlanex16(-1, x, 0x76543210, 0xfedcba98, false, false));
  put(__builtin_amdgcn_permlane16(-1, x, 0x89abcdef, 0x01234567, false, false));
  put(__builtin_amdgcn_ds_bpermute(4 * (lane * 7 % 32), x));
  put(__builtin_amdgcn_ds_swizzle(x, 0x401f));                      // Swap the halves.
  put(__builtin_amdgcn_ds_swizzle(x, 0x801b));                      // Reverse each quad.
  put(__builtin_amdgcn_update_dpp(-1, x, 0x0b1, 15, 15, false));    // quad_perm:[1,0,3,2]
  put(__builtin_amdgcn_update_dpp(-1, x, 0x101, 15, 15, true));     // row_shl:1 bound_ctrl
  put(__builtin_amdgcn_update_dpp(-1, x, 0x112, 15, 15, false));    // row_shr:2
  put(__builtin_amdgcn_update_dpp(-1, x, 0x123, 15, 15, false));    // row_ror:3
  put(__builtin_amdgcn_update_dpp(-1, x, 0x155, 1, 3, false));      // row_share:5, lanes 0 to 7
  put(__builtin_amdgcn_update_dpp(0, x, 0x164, 15, 15, true) + x);  // row_xmask:4
  put(__builtin_amdgcn_mov_dpp8(x, 076543210 ^ 077777777));
  put(__builtin_amdgcn_readlane(x, 21));
  put(__builtin_amdgcn_ballot_w32(lane % 3 == 0));
  put(__builtin_amdgcn_mbcnt_lo(0x55555555, 0));
  if (lane >= 5) put(__builtin_amdgcn_readfirstlane(x));
}

// d = a b^T + c, all 16x16 and row-major, by the layouts in AMD's instruction set guides.
__global__ void multiply(const short* a, const short* b, const float* c, float* d) {
  const int index = threadIdx.x % 16, half_wave = threadIdx.x / 16;
#ifdef __GFX12__
  constexpr int kElements = 8;
  const auto k = [&](int i) { return i % 4 + 4 * half_wave + i / 4 * 8; };
  const auto row = [&](int i) { return i + 8 * half_wave; };
#else
  constexpr int kElements = 16;
  const auto k = [&](int i) { return i; };
  const auto row = [&](int i) { return 2 * i + half_wave; };
#endif
  using Operand = short __attribute__((ext_vector_type(kElements)));
  using Accumulator = float __attribute__((ext_vector_type(8)));
  Operand a_fragment, b_fragment;
  Accumulator sum;
  for (int i = 0; i < kElements; ++i) {
    a_fragment[i] = a[16 * index + k(i)];
    b_fragment[i] = b[16 * index + k(i)];
  }
  for (int i = 0; i < 8; ++i) sum[i] = c[16 * row(i) + index];
#ifdef __GFX12__
  sum = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12(a_fragment, b_fragment, sum);
#else
  sum = __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32(a_fragment, b_fragment, sum);
#endif
  for (int i = 0; i < 8; ++i) d[16 * row(i) + index] = sum[i];
}

__global__ void pack_bytes(const float* in, unsigned* out) {
  const unsigned word = __builtin_amdgcn_cvt_pk_u8_f32(in[threadIdx.x], threadIdx.x, 0x11223344);
  out[threadIdx.x] = word;
  out[blockDim.x + threadIdx.x] = __builtin_amdgcn_sad_u8(word, 0x20202020, 1000);
  const float x = in[threadIdx.x];
  out[2 * blockDim.x + threadIdx.x] =
      __builtin_bit_cast(unsigned, __builtin_amdgcn_cvt_pknorm_i16(x * 0x1p-15f, -x));
}

}  // namespace

extern "C" hipError_t launch_pack_bytes(const float* in, unsigned* out, int count) {
  pack_bytes<<<1, count>>>(in, out);
  return hipGetLastError();
}

extern "C" hipError_t launch_exchange(int* out) {
  exchange<<<1, 32>>>(out);
  return hipGetLastError();
}

extern "C" hipError_t launch_multiply(const short* a, const short* b, const float* c, float* d) {
  multiply<<<1, 32>>>(a, b, c, d);
  return hipGetLastError();
}
