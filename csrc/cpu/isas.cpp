#include "cpu/isas.h"

#include <cstdlib>
#include <string_view>

#include "core/host/backend.h"
#include "core/host/checks.h"
#include "cpu/threads.h"
#include "rdna35/devices.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace rdna35 {
namespace {

struct Isa {
  std::string_view name;
  Status (*launch)(const Launch&, const Execution&);  // null if this processor lacks the set
};

#if defined(__x86_64__)
// Not __builtin_cpu_supports: clang does not link its run-time library on Windows.
struct Cpuid {
  unsigned a = 0, b = 0, c = 0, d = 0;
  explicit Cpuid(unsigned leaf, unsigned subleaf = 0) {
    __get_cpuid_count(leaf, subleaf, &a, &b, &c, &d);
  }
};

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The registers that the operating system saves.
unsigned enabled_state() {
  unsigned low = 0, high;
  if (Cpuid(1).c & bit_OSXSAVE) asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

bool has_avx2() {
  constexpr unsigned kYmmState = 0x6;
  return has_all(enabled_state(), kYmmState) && Cpuid(1).c & bit_FMA && Cpuid(7).b & bit_AVX2;
}

bool has_avx512() {
  constexpr unsigned kZmmState = 0xe0;
  return has_avx2() && has_all(enabled_state(), kZmmState) && Cpuid(7, 1).a & bit_AVX512BF16 &&
         has_all(Cpuid(7).b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL);
}
#endif

Status choose_isa(Isa* chosen) {
  static const Isa best_first[] = {
#if defined(__x86_64__)
      {"avx512", has_avx512() ? cpu::launch_avx512 : nullptr},
      {"avx2", has_avx2() ? cpu::launch_avx2 : nullptr},
#endif
      {"portable", cpu::launch_portable}};
  const char* const cap = std::getenv("RDNA35_CPU_ISA");
  bool allowed = !cap || !*cap;
  for (const Isa& isa : best_first) {
    allowed = allowed || isa.name == cap;
    *chosen = isa;
    if (allowed && isa.launch) return {};
  }
  return failure(Status::Code::kInvalidArgument,
                 "RDNA35_CPU_ISA must be portable or, on x86-64, avx2 or avx512; got '", cap, "'");
}

}  // namespace

Status cpu_isa(std::string* name) {
  Isa isa;
  RDNA35_TRY(choose_isa(&isa));
  *name = isa.name;
  return {};
}

Status launch_on_cpu(const Launch& launch, const Execution& execution) {
  Isa isa;
  RDNA35_TRY(choose_isa(&isa));
  if (!execution.interrupted) return isa.launch(launch, execution);
  constexpr int kBudget = 10'000;  // a tenth of a second with AVX-512, and one with portable code
  return launch.in_parts(cpu::cores(), kBudget, [&](const Launch& part) {
    return execution.interrupted() ? failure(Status::Code::kInterrupted, "the call was interrupted")
                                   : isa.launch(part, execution);
  });
}

}  // namespace rdna35
