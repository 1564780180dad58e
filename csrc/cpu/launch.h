// Runs the core's kernels with one instruction set. Each set has a file, compiled with its flags.
#pragma once

#include "core/host/dispatch.h"
#include "cpu/engine.h"
#include "cpu/isas.h"
#include "cpu/threads.h"

namespace rdna35::cpu {

template <class Isa>
struct Runner {
  template <DType Type, int Width>
  using IsaEngine = Engine<Isa, Type, Width>;
  static_assert(IsEngine<IsaEngine<DType::kBFloat16, kSlice>>);

  template <class K>
  static Status start(const typename K::Job&, const Launch& launch, const Execution& execution) {
    const RunItem run_item = [](const void* job, int item) {
      typename K::Shared shared;
      K::run(*static_cast<const typename K::Job*>(job), item, shared);
    };
    run_items(run_item, launch, execution);
    return {};
  }

  static Status launch(const Launch& launch, const Execution& execution) {
    return launch.dtype == DType::kBFloat16
               ? Dispatch<IsaEngine, Runner, DType::kBFloat16>::run(launch, execution)
               : Dispatch<IsaEngine, Runner, DType::kFloat16>::run(launch, execution);
  }
};

}  // namespace rdna35::cpu
