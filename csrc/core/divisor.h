// Division by a number that the host knows. A GPU takes some twenty instructions to divide, and two
// to multiply and shift.
#pragma once

#include <bit>

#include "core/portable.h"

namespace rdna35 {

class Divisor {
 public:
  Divisor() = default;
  // Zero counts as one, for a size that nothing will be divided by.
  Divisor(uint32_t divisor)
      : value_(divisor + !divisor),
        shift_(kBits + std::bit_width(value_ - 1)),
        multiplier_(ceil_div(int64_t{1} << shift_, value_)) {}

  struct Division {
    unsigned quotient, remainder;
  };
  // For a dividend below 2^kBits, as every token and item is.
  RDNA35_INLINE Division divide(uint32_t dividend) const {
    const unsigned quotient = uint64_t{dividend} * multiplier_ >> shift_;
    return {quotient, dividend - quotient * value_};
  }

 private:
  static constexpr int kBits = 26;
  uint32_t value_, shift_, multiplier_;
};

}  // namespace rdna35
