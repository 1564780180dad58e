// Picks the instantiation of a kernel for a launch.
#pragma once

#include <iterator>

#include "core/engine.h"
#include "core/host/launch.h"
#include "core/kernels.h"

namespace rdna35 {

#define RDNA35_START(name) \
  case Kernel::k##name:    \
    return start<name<E>>(launch, execution);

// Runner::start<Kernel>(job, launch, execution) runs Kernel::run for each of the launch's items.
template <template <DType, int> class Engine, class Runner, DType Type>
class Dispatch {
 public:
  static Status run(const Launch& launch, const Execution& execution) {
    using E = Engine<Type, kSlice>;  // for the kernels that hold no tile
    switch (launch.kernel) {
      RDNA35_PLAIN_KERNELS(RDNA35_START)
      default:
        return at_width<0>(launch, execution);
    }
  }

 private:
  template <class K>
  static Status start(const Launch& launch, const Execution& execution) {
    const auto* job = static_cast<const typename K::Job*>(launch.job);
    return Runner::template start<K>(*job, launch, execution);
  }

  template <size_t Index>
  static Status at_width(const Launch& launch, const Execution& execution) {
    if constexpr (Index + 1 < std::size(kWidths)) {
      if (launch.width > kWidths[Index]) return at_width<Index + 1>(launch, execution);
    }
    using E = Engine<Type, kWidths[Index]>;
    switch (launch.kernel) {
      RDNA35_TILE_KERNELS(RDNA35_START)
      default:
        __builtin_unreachable();
    }
  }
};

#undef RDNA35_START

}  // namespace rdna35
