// Reads what AttentionOptions and PisaOptions both say of a call's tokens.
#pragma once

#include "core/stages/placement.h"

namespace rdna35 {

struct Sequences {
  Sequence queries, keys;
};

template <class Options>
Sequences sequences_of(const Inputs& inputs, const Options& options) {
  return {{inputs.q.tokens, options.grid, options.grid_start, options.exact_ranges},
          {inputs.k.tokens, options.grid,
           options.key_grid_start ? options.key_grid_start : options.grid_start,
           options.key_exact_ranges.value_or(options.exact_ranges)}};
}

}  // namespace rdna35
