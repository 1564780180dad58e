// rdna35_native._C: facts about the build and the devices. Importing it registers the operators.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <memory>

#include "core/host/checks.h"
#include "core/kernel_list.h"
#include "library.h"
#include "rdna35/devices.h"
#include "tensors.h"

namespace {

// As torch.compile's code gets it. Slower than the C function, but every GPU build of torch has it.
void* stream_from_python(int32_t device_index) {
  const nanobind::gil_scoped_acquire lock;
  const nanobind::object getter =
      nanobind::module_::import_("torch._C").attr("_cuda_getCurrentRawStream");
  return reinterpret_cast<void*>(nanobind::cast<uintptr_t>(getter(device_index)));
}

nanobind::handle this_module;

// The next two return true once they have an exception for Python. torch would turn it into a
// RuntimeError, so it is put off until Python runs again.
bool signalled() {
  if (PyErr_CheckSignals() == 0) return false;
  const auto raise = [](void* error) {
    std::unique_ptr<nanobind::python_error>(static_cast<nanobind::python_error*>(error))->restore();
    return -1;
  };
  return Py_AddPendingCall(raise, new nanobind::python_error) == 0;
}

// A host may sample on another thread than the one that gets signals and pending calls.
bool cancelled() {
  const nanobind::object check = this_module.attr("raise_if_cancelled");
  if (check.is_none()) return false;
  try {
    check();
    return false;
  } catch (const nanobind::python_error& error) {
    return PyThreadState_SetAsyncExc(PyThread_get_thread_ident(), error.type().ptr()) > 0;
  }
}

bool interrupted() {
  using Clock = std::chrono::steady_clock;
  thread_local Clock::time_point due;  // taking the GIL can mean a wait
  if (Clock::now() < due || !PyGILState_GetThisThreadState()) return false;
  due = Clock::now() + std::chrono::milliseconds(100);
  const nanobind::gil_scoped_acquire lock;
  return signalled() || cancelled();
}

using Shape = std::array<int64_t, 4>;

// Why no operator takes tensors of these shapes; empty if they do.
std::string shape_problem(Shape q, Shape k, Shape v) {
  const auto view = [](const Shape& shape) {
    return rdna35::Input{&shape, shape[0], shape[1], shape[2], shape[3]};
  };
  return rdna35::check_inputs({{}, view(q), view(k), view(v)}).message;
}

}  // namespace

NB_MODULE(_C, module) {
  this_module = module;
  module.attr("raise_if_cancelled") = nanobind::none();
  rdna35::bindings::register_library({stream_from_python, interrupted});
  module.attr("MAX_TOKENS") = rdna35::kMaxTokens;
  module.attr("SOURCES") = RDNA35_SOURCES;
  module.attr("TILE_WIDTHS") = std::vector(std::begin(rdna35::kWidths), std::end(rdna35::kWidths));
  module.def("shape_problem", shape_problem);
  module.def("gpu_engine", rdna35::gpu_engine);
  module.def("gpu_targets", rdna35::gpu_targets);
  module.def("gpu_architecture", rdna35::gpu_architecture, nanobind::arg("index"));
  module.def("cpu_isa", [] {
    std::string name;
    rdna35::bindings::check(rdna35::cpu_isa(&name));
    return name;
  });
}
