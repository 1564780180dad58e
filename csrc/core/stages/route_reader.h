// One query block's route, as the attention launch reads it.
#pragma once

#include "core/stages/routes.h"
#include "core/tile/fragment.h"

namespace rdna35 {

template <class E>
class RouteReader {
 public:
  // `ranks` are read only if the route blends.
  RDNA35_INLINE RouteReader(const uint64_t* bits, Blend blend, const Table<uint16_t>& ranks,
                            int head, int block)
      : bits_(bits), ranks_(ranks(head, block)), ranked_(ranks.columns), blend_(blend) {}

  RDNA35_INLINE bool blends() const { return blend_.blends(); }

  // The first block in 16 bits from `block` on. There must be one.
  RDNA35_INLINE int next_from(unsigned block) const {
    for (;; block = (block | 31) + 1) {
      const uint32_t* const half = reinterpret_cast<const uint32_t*>(bits_) + block / 32;
      const uint32_t bits = E::uniform_load(half) >> block % 32;
      if (bits != 0) return block + E::lowest_bit(bits);
    }
  }

  // Of a key block in the route. RDNA 3 has no scalar load of 16 bits.
  RDNA35_INLINE float exact_share(int key_block) const {
    if (!blends() || key_block >= ranked_) return 1;
    const uintptr_t address = reinterpret_cast<uintptr_t>(ranks_ + key_block);
    const uint32_t pair = E::uniform_load(reinterpret_cast<const uint32_t*>(address / 4 * 4));
    return blend_.exact_share(pair >> address % 4 * 8 & 0xffff);
  }

  // What the tail needs to know of 64 key blocks.
  struct Run {
    uint64_t bits;
    int ranks[E::kOwnedColumns];
  };
  RDNA35_INLINE Run load(int run) const {
    if (!blends()) return {E::uniform_load(bits_ + run), {}};
    Run loaded{};
    for_columns<E>([&](int slot, int, int column) {
      loaded.ranks[slot] = ranks_[smaller(run * kTileRows + column, ranked_ - 1)];
    });
    return loaded;
  }

  // Lowers the tail's bias by what is exact, in a run of so many blocks.
  RDNA35_INLINE void exclude(const Run& loaded, int run, int blocks, Scale scale,
                             Columns<E>& bias) const {
    if (blends()) {
      blocks = ranked_ - run * kTileRows;
      for_columns<E>([&](int slot, int, int) {
        bias.owned[slot] += E::log2(1 - blend_.exact_share(loaded.ranks[slot])) * (1 / scale.log2);
      });
    }
    const uint64_t left = ~loaded.bits & low_bits(larger(blocks, 0));
    for_columns<E>([&](int slot, int, int column) {
      if (!(left >> column & 1)) bias.owned[slot] = -kInfinity;
    });
  }

 private:
  const uint64_t* bits_;
  const uint16_t* ranks_;
  int ranked_;
  Blend blend_;
};

}  // namespace rdna35
