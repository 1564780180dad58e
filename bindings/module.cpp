// rdna35_native._C: facts about the build and the devices. Importing it registers the operators.
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "rdna35/devices.h"
#include "tensors.h"

NB_MODULE(_C, module) {
  module.attr("BLOCK") = rdna35::kBlock;
  module.attr("MAX_TOKENS") = rdna35::kMaxTokens;
  module.def("gpu_engine", rdna35::gpu_engine);
  module.def("gpu_targets", rdna35::gpu_targets);
  module.def("gpu_architecture", rdna35::gpu_architecture, nanobind::arg("index"));
  module.def("cpu_isa", [] {
    std::string name;
    rdna35::bindings::check(rdna35::cpu_isa(&name));
    return name;
  });
}
