// Copies unaligned inputs to contiguous memory. An item is one block of one head of one input.
#pragma once

#include "core/jobs.h"

namespace rdna35 {

template <class E>
struct Copy {
  using Engine = E;
  using Job = CopyJob;
  struct Shared {};

  RDNA35_INLINE static void run(const Job& job, int item, Shared&) {
    RDNA35_UNROLL
    for (const CopyJob::Copy& copy : job.copies) {
      if (item >= 0 && item < copy.items) copy_block(copy, item);
      item -= copy.items;
    }
  }

 private:
  RDNA35_INLINE static void copy_block(const CopyJob::Copy& copy, int item) {
    const int heads = copy.from.heads, head = item / copy.blocks;
    const InputRows from = rows_of(copy.from, head / heads, head % heads);
    const OutputRows to = rows_of(copy.to, head / heads, head % heads);
    const int64_t step = copy.from.channel_stride;
    const int first = item % copy.blocks * kBlock, chunks = to.dim / kChunk;
    const int length = smaller(static_cast<int>(copy.from.tokens) - first, kBlock);
    // Neighbouring threads follow the source's memory, and write at least 32 bytes together.
    const int across = from.stride < step ? 2 : chunks;
    const int count = kBlock * across * ((chunks + across - 1) / across);
    for (int i = E::thread(); i < count; i += E::kThreads) {
      const int row = i / across % kBlock, token = first + row;
      const int channel = (i / across / kBlock * across + i % across) * kChunk;
      if (row >= length || channel >= to.dim) continue;
      const Bits16* source = from[token] + channel * step;
      Chunk chunk;
      RDNA35_UNROLL
      for (int w = 0; w < kChunk / 2; ++w) {
        chunk.words[w] = source[2 * w * step] | uint32_t{source[(2 * w + 1) * step]} << 16;
      }
      *reinterpret_cast<Chunk*>(to[token] + channel) = chunk;
    }
  }
};

}  // namespace rdna35
