#include "cpu/isas.h"

#include <cstdlib>
#include <string_view>

#include "core/backend.h"
#include "core/checks.h"
#include "rdna35/devices.h"

namespace rdna35 {
namespace {

struct Isa {
  std::string_view name;
  Status (*launch)(const Launch&, const Execution&);  // null if this processor lacks the set
};

Status choose_isa(Isa* chosen) {
  static const Isa best_first[] = {
#if defined(__x86_64__)
      {"avx512", __builtin_cpu_supports("avx512bf16") ? cpu::launch_avx512 : nullptr},
      {"avx2", __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? cpu::launch_avx2
                                                                               : nullptr},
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
  return isa.launch(launch, execution);
}

}  // namespace rdna35
