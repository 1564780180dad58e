// Packs the blocks that were rounded in place, but are wanted in 16 bits after all. An item is a
// run of one head's blocks.
#pragma once

#include "core/stages/rounded_keys.h"

namespace rdna35 {

struct PackingJob {
  static constexpr int kRun = 8;

  int heads;  // 0 unless the blocks were rounded in place
  int width;
  Blocks keys;
  Input values;
  PackedKeys packed;
  Table<uint64_t> roundable;
  int runs = ceil_div(keys.layout.sparse_blocks, kRun);

  int64_t items() const { return int64_t{heads} * runs; }
};

template <class E>
struct Packing {
  using Engine = E;
  using Job = PackingJob;
  struct Shared {
    alignas(E::kTileAlignment) Bits16 keys[kSliceSize];
    Bits16 values[kSliceSize];
  };

  // Heads vary fastest, for the reason given in KeyStatistics.
  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    if (!E::kMultipliesBytes) return;
    const int head = item % job.heads, first = item / job.heads * Job::kRun;
    const uint64_t rounded = E::uniform_load(job.roundable(head, first / 64));
    for (int block = first; block < smaller(first + Job::kRun, job.keys.layout.sparse_blocks);
         ++block) {
      if (!(rounded >> block % 64 & 1)) pack(job, head, block, shared);
    }
  }

 private:
  RDNA35_INLINE static void pack(const Job& job, int head, int block, Shared& shared) {
    const auto tokens = E::tokens([&](int row) { return job.keys.token(head, block, row); });
    for (int slice = 0; slice < job.width / kSlice; ++slice) {
      E::template gather_keys<kSlice>(shared.keys, job.keys.rows(head).from_channel(slice * kSlice),
                                      tokens);
      E::template gather_values<kSlice>(
          shared.values, rows_of(job.values, head).from_channel(slice * kSlice), tokens);
      E::await_gathers();
      pack_slice<E>(job.packed, head, block, slice, kSlice, shared.keys, shared.values);
      E::sync();
    }
  }
};

}  // namespace rdna35
