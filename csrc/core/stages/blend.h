// A pair of blocks whose risk lies just above the cut is partly exact, and partly left to the tail.
// The result then moves smoothly with the input, and guidance finds no jump to amplify.
#pragma once

#include "core/portable.h"

namespace rdna35 {

struct Blend {
  // All of every pair is exact.
  RDNA35_INLINE static Blend none() { return {1, 0}; }

  RDNA35_INLINE bool blends() const { return start < 1; }
  RDNA35_INLINE float exact_share(float rank) const {
    return fminf(fmaxf(start + slope * rank, 0), 1);
  }

  float start, slope;
};

}  // namespace rdna35
