// One kernel for each of the emulator's checks, in a correct and a broken form.
//
// Each runs as one workgroup of two waves. `in` holds 0 to 63 and is read-only, and every correct
// form copies it to `out`.
#include <hip/hip_runtime.h>

#include <string_view>

#ifdef __GFX12__
#define WAIT_FOR_GLOBAL(n) "s_wait_loadcnt " #n "\n"
#define WAIT_FOR_LDS(n) "s_wait_dscnt " #n "\n"
#define WAIT_FOR_SCALAR(n) "s_wait_kmcnt " #n "\n"
#define BARRIER "s_barrier_signal -1\ns_barrier_wait -1\n"
#else
#define WAIT_FOR_GLOBAL(n) "s_waitcnt vmcnt(" #n ")\n"
#define WAIT_FOR_LDS(n) "s_waitcnt lgkmcnt(" #n ")\n"
#define WAIT_FOR_SCALAR(n) "s_waitcnt lgkmcnt(" #n ")\n"
#define BARRIER "s_barrier\n"
#endif

namespace {

constexpr int kThreads = 64;

// The branch on `broken` is made at run time, so that the compiler cannot see the mistake.
struct Arguments {
  int* in;
  int* out;
  int broken;
};

// Volatile keeps every access. Through a generic pointer, each would be an unmodelled flat one.
template <class T>
using InLds = volatile __attribute__((address_space(3))) T*;
template <class T>
using InScratch = volatile __attribute__((address_space(5))) T*;

#define PROBE(name) __global__ __launch_bounds__(kThreads) void name(Arguments a)

__device__ int thread() { return threadIdx.x; }
__device__ int thread_in_other_wave() { return threadIdx.x ^ 32; }

PROBE(unknown_instruction) {
  int x = a.in[thread()];
  if (a.broken) asm volatile("v_cubeid_f32 %0, %0, %0, %0" : "+v"(x));
  a.out[thread()] = x;
}

PROBE(unknown_operand) {
  int x = a.in[thread()];
  if (a.broken) asm volatile("v_mov_b32 %0, src_shared_limit" : "+v"(x));
  a.out[thread()] = x;
}

PROBE(unknown_modifier) {
  int x = a.in[thread()];
  asm volatile("v_mad_u32_u24 %0, %0, 1, 0" : "+v"(x));
  if (a.broken) asm volatile("v_mad_u32_u24 %0, %0, 1, 0 clamp" : "+v"(x));
  a.out[thread()] = x;
}

PROBE(read_past_end) { a.out[thread()] = a.in[thread() + a.broken]; }

PROBE(write_before_start) { a.out[thread() - a.broken] = a.in[thread()]; }

PROBE(scalar_read_past_end) { a.out[thread()] = a.in[kThreads - 1 + a.broken] - 63 + thread(); }

PROBE(write_to_read_only) { (a.broken ? a.in : a.out)[thread()] = thread(); }

PROBE(lds_past_end) {
  __shared__ int shared[kThreads];
  shared[thread()] = a.in[thread()];
  __syncthreads();
  a.out[thread()] = shared[thread() + a.broken];
}

PROBE(scratch_past_end) {
  int storage[kThreads];
  const auto local = InScratch<int>(storage);
  local[thread() + 8 * a.broken] = a.in[thread()];
  a.out[thread()] = local[thread()];
}

// Global loads land in order, so waiting for all but one covers only the first of two.
PROBE(unawaited_global_load) {
  int first, second;
  if (a.broken) {
    asm volatile("global_load_b32 %0, %2, off\nglobal_load_b32 %1, %2, off\n" WAIT_FOR_GLOBAL(
                     1) "v_mov_b32 %0, %1\n" WAIT_FOR_GLOBAL(0)
                 : "=&v"(first), "=&v"(second)
                 : "v"(a.in + thread()));
  } else {
    asm volatile("global_load_b32 %0, %2, off\nglobal_load_b32 %1, %2, off\n" WAIT_FOR_GLOBAL(
                     1) "v_mov_b32 %0, %0\n" WAIT_FOR_GLOBAL(0)
                 : "=&v"(first), "=&v"(second)
                 : "v"(a.in + thread()));
  }
  a.out[thread()] = first;
}

// Scalar loads land in any order, so waiting for all but one covers neither.
PROBE(unawaited_scalar_load) {
  int first, second;
  if (a.broken) {
    asm volatile("s_load_b32 %0, %2, 0\ns_load_b32 %1, %2, 4\n" WAIT_FOR_SCALAR(
                     1) "s_mov_b32 %0, %0\n" WAIT_FOR_SCALAR(0)
                 : "=&s"(first), "=&s"(second)
                 : "s"(a.in));
  } else {
    asm volatile("s_load_b32 %0, %2, 0\ns_load_b32 %1, %2, 4\n" WAIT_FOR_SCALAR(0)
                 : "=&s"(first), "=&s"(second)
                 : "s"(a.in));
  }
  a.out[thread()] = first + second * thread();
}

__device__ unsigned lds_address(int* shared) {
  return reinterpret_cast<size_t>(InLds<int>(shared));
}

PROBE(unawaited_lds_load) {
  __shared__ int shared[kThreads];
  shared[thread()] = a.in[thread()];
  const unsigned address = lds_address(&shared[thread()]);
  int x;
  if (a.broken) {
    asm volatile("ds_load_b32 %0, %1" : "=v"(x) : "v"(address) : "memory");
  } else {
    asm volatile("ds_load_b32 %0, %1\n" WAIT_FOR_LDS(0) : "=v"(x) : "v"(address) : "memory");
  }
  a.out[thread()] = x;
}

// A flat load also takes a place behind an LDS load, as clang 19 counts on. A global one does not.
#define LDS_LOAD_THEN(load)                                                             \
  "ds_load_b32 %0, %2\n" load "\n" WAIT_FOR_LDS(1) "v_mov_b32 %0, %0\n" WAIT_FOR_LDS(0) \
      WAIT_FOR_GLOBAL(0)
PROBE(lds_load_before_another) {
  __shared__ int shared[kThreads];
  shared[thread()] = a.in[thread()];
  const unsigned address = lds_address(&shared[thread()]);
  int x, other;
  if (a.broken) {
    asm volatile(LDS_LOAD_THEN("global_load_b32 %1, %3, off")
                 : "=&v"(x), "=&v"(other)
                 : "v"(address), "v"(a.in)
                 : "memory");
  } else {
    asm volatile(LDS_LOAD_THEN("flat_load_b32 %1, %3")
                 : "=&v"(x), "=&v"(other)
                 : "v"(address), "v"(a.in)
                 : "memory");
  }
  a.out[thread()] = x + other;
}

PROBE(unawaited_lds_store) {
  __shared__ int shared[kThreads];
  const unsigned address = lds_address(&shared[thread_in_other_wave()]);
  const int x = a.in[thread_in_other_wave()];
  if (a.broken) {
    asm volatile("ds_store_b32 %0, %1\n" BARRIER ::"v"(address), "v"(x) : "memory");
  } else {
    asm volatile("ds_store_b32 %0, %1\n" WAIT_FOR_LDS(0) BARRIER ::"v"(address), "v"(x) : "memory");
  }
  a.out[thread()] = shared[thread()];
}

// One wave stores, and the other loads what it stored.
template <int kWritingWave>
PROBE(race_with_reader) {
  __shared__ int storage[32];
  const auto shared = InLds<int>(storage);
  const bool writes = thread() / 32 == kWritingWave;
  if (writes) shared[thread() % 32] = a.in[thread_in_other_wave()];
  if (!a.broken) __syncthreads();
  a.out[thread()] = writes ? thread() : shared[thread() % 32];
}

// The correct form has the waves store to neighbouring bytes.
PROBE(race_between_writers) {
  __shared__ char storage[kThreads];
  const auto shared = InLds<char>(storage);
  const int index = thread() % 32 * 2 + (a.broken ? 0 : thread() / 32);
  shared[index] = a.in[thread()];
  a.out[thread()] = shared[index];
}

// Atomics do not race with each other, only with plain accesses.
PROBE(race_with_atomics) {
  __shared__ int shared[32];
  if (thread() < 32) shared[thread()] = 0;
  __syncthreads();
  atomicAdd(&shared[thread() % 32], a.in[thread()]);
  if (!a.broken) __syncthreads();
  a.out[thread()] = shared[thread() % 32] - thread_in_other_wave();
}

// With B all ones and each row of A constant, this returns 16 times the value in A.
__device__ float row_sum(float value) {
  using Accumulator = float __attribute__((ext_vector_type(8)));
#ifdef __GFX12__
  using Fragment = _Float16 __attribute__((ext_vector_type(8)));
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12(Fragment(value), Fragment(1),
                                                          Accumulator(0))[0];
#else
  using Fragment = _Float16 __attribute__((ext_vector_type(16)));
  return __builtin_amdgcn_wmma_f32_16x16x16_f16_w32(Fragment(value), Fragment(1),
                                                    Accumulator(0))[0];
#endif
}

PROBE(unequal_half_waves) {
  a.out[thread()] = thread() * row_sum(a.broken && thread() == 63 ? 0 : 1) / 16;
}

PROBE(wmma_with_inactive_lanes) {
  if (thread() >= a.broken) a.out[thread()] = thread() * row_sum(a.in[1]) / 16;
}

PROBE(runaway) {
  for (int i = 0; i != 1; i += 1 + a.broken) asm volatile("" : "+s"(i));
  a.out[thread()] = a.in[thread()];
}

// The compiler's sequence for a branch too long for a 16-bit offset. The correct form skips the
// trap.
PROBE(long_branch) {
  asm volatile(
      "s_getpc_b64 s[90:91]\n"
      "s_add_u32 s90, s90, %0\n"
      "s_addc_u32 s91, s91, 0\n"
      "s_setpc_b64 s[90:91]\n"
      "s_trap 2" ::"s"(a.broken ? 12 : 16)
      : "s90", "s91", "scc");
  a.out[thread()] = a.in[thread()];
}

PROBE(unwritten_vgpr) {
  int x = a.in[thread()];
  if (a.broken) asm volatile("v_mov_b32 %0, v100" : "=v"(x)::"v100");
  a.out[thread()] = x;
}

PROBE(unwritten_sgpr) {
  int x = a.in[thread()];
  if (a.broken) asm volatile("v_mov_b32 %0, s90" : "=v"(x)::"s90");
  a.out[thread()] = x;
}

PROBE(unwritten_lds) {
  __shared__ int storage[kThreads];
  const auto shared = InLds<int>(storage);
  if (!a.broken) shared[thread()] = a.in[thread()];
  a.out[thread()] = shared[thread()];
}

PROBE(unwritten_scratch) {
  int storage[kThreads];
  const auto local = InScratch<int>(storage);
  if (!a.broken) local[thread()] = a.in[thread()];
  a.out[thread()] = local[thread()];
}

// Not a check: "broken" puts all of a wave's lanes on one bank.
PROBE(bank_conflicts) {
  __shared__ int storage[32 * kThreads];
  const auto mine = InLds<int>(storage) + thread() * (a.broken ? 32 : 1);
  *mine = a.in[thread()];
  a.out[thread()] = *mine;
}

struct Probe {
  std::string_view name;
  void (*kernel)(Arguments);
};

#define NAMED(kernel) {#kernel, kernel}

const Probe kProbes[] = {
    NAMED(unknown_instruction),
    NAMED(unknown_operand),
    NAMED(unknown_modifier),
    NAMED(read_past_end),
    NAMED(write_before_start),
    NAMED(scalar_read_past_end),
    NAMED(write_to_read_only),
    NAMED(lds_past_end),
    NAMED(scratch_past_end),
    NAMED(unawaited_global_load),
    NAMED(unawaited_scalar_load),
    NAMED(unawaited_lds_load),
    NAMED(lds_load_before_another),
    NAMED(unawaited_lds_store),
    NAMED(race_with_reader<0>),
    NAMED(race_with_reader<1>),
    NAMED(race_between_writers),
    NAMED(race_with_atomics),
    NAMED(unequal_half_waves),
    NAMED(wmma_with_inactive_lanes),
    NAMED(runaway),
    NAMED(long_branch),
    NAMED(unwritten_vgpr),
    NAMED(unwritten_sgpr),
    NAMED(unwritten_lds),
    NAMED(unwritten_scratch),
    NAMED(bank_conflicts),
};

}  // namespace

extern "C" hipError_t launch_check(const char* name, int* in, int* out, int broken,
                                   hipStream_t stream) {
  for (const Probe& probe : kProbes) {
    if (probe.name != name) continue;
    probe.kernel<<<1, kThreads, 0, stream>>>(Arguments{in, out, broken});
    return hipGetLastError();
  }
  return hipErrorInvalidDeviceFunction;
}
