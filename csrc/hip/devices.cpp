#include "rdna35/devices.h"

#include "core/host/backend.h"
#include "hip/code_objects.h"
#include "hip/runtime.h"

namespace rdna35 {

std::string gpu_engine() { return "rdna"; }

std::vector<std::string> gpu_targets() {
  std::vector<std::string> targets;
  targets.reserve(rdna::embedded_code().size());
  for (const rdna::TargetCode& code : rdna::embedded_code()) targets.emplace_back(code.target);
  return targets;
}

int current_gpu() {
  const hip::Runtime* const runtime = hip::Runtime::find();
  int index;
  return runtime && !runtime->hipGetDevice(&index) ? index : -1;
}

std::string gpu_architecture(int index) {
  const hip::Runtime* const runtime = hip::Runtime::find();
  const bool exists = runtime && static_cast<size_t>(index) < runtime->gpus.size();
  return exists ? runtime->gpus[index].architecture : "";
}

}  // namespace rdna35
