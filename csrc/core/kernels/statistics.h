// PISA's first launch: the only pass over K and V as the caller laid them out.
//
// A key item takes one 64-channel slice of a chunk of key blocks. It packs them into tiles and
// finds their means, and the norms and sum of H_j = (K - mean)^T V. A query item finds the mean of
// one query block.
#pragma once

#include "core/jobs.h"
#include "core/kernels/softmax.h"

namespace rdna35 {

template <class E>
struct Statistics {
  using Engine = E;
  using Job = PisaJob;
  using Real = typename E::Real;
  using Square = Fragment<E, kBlock>;  // rows are channels here
  static constexpr int kSlices = (E::kWidth + kBlock - 1) / kBlock;
  struct Shared {
    alignas(E::kTileAlignment) Bits16 keys[kSliceSize];
    Bits16 values[kSlices * kSliceSize];
    uint64_t present;
  };

  RDNA35_INLINE static void run(const Job& job, int item, Shared& shared) {
    if (item < job.key_items) {
      const int chunk = item / kSlices;
      summarise_chunk(job, {chunk / job.chunks, item % kSlices}, chunk % job.chunks, shared);
    } else {
      const int block = item - job.key_items, blocks = job.queries.sparse_blocks;
      average_queries(job, block / blocks, block % blocks, shared);
    }
  }

 private:
  // Centred keys are halved, so that they fit the input's type.
  static constexpr float kShrink = 0.5f;

  struct Slice {
    int head, index;
    RDNA35_INLINE int first() const { return index * kBlock; }
    RDNA35_INLINE int channels() const { return smaller(E::kWidth - first(), kBlock); }
  };
  struct Mean {
    Real rows[E::kRows];
  };

  RDNA35_INLINE static Mean mean_of(Square& square, uint64_t present) {
    Mean mean{};
    for_elements<E, kBlock>([&](int r, int e) { mean.rows[r] += square.at(r, e); });
    const float count = larger(E::popcount(present), 1);
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) mean.rows[r] = E::row_sum(mean.rows[r]) / count;
    return mean;
  }

  template <class Write>
  RDNA35_INLINE static void for_channels(const Mean& mean, int slice, int limit, Write write) {
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) {
      E::each_row(r, mean.rows[r], [&](int row, float value) {
        if (slice * kBlock + row < limit && E::first_column() == 0) {
          write(slice * kBlock + row, value);
        }
      });
    }
  }

  RDNA35_INLINE static void average_queries(const Job& job, int head, int block, Shared& shared) {
    const auto tokens = E::tokens([&](int row) { return job.queries.token(block, row); });
    const InputRows q = rows_of(job.q, head / job.query_heads, head % job.query_heads);
    E::template gather_keys<kSlices * kBlock>(shared.values, q, tokens);
    E::mark_present(tokens, &shared.present);
    E::await_gathers();
    float* const result = job.query_mean(head, block);
    for (int slice = 0; slice < kSlices; ++slice) {
      Square queries = E::transposed_keys(shared.values + slice * kSliceSize);
      for_channels(mean_of(queries, shared.present), slice, q.dim,
                   [&](int channel, float mean) { result[channel] = mean; });
    }
  }

  RDNA35_INLINE static void summarise_chunk(const Job& job, Slice slice, int chunk,
                                            Shared& shared) {
    Square total[kSlices] = {};
    const int first = chunk * job.chunk_blocks;
    const int end = smaller(first + job.chunk_blocks, job.keys.blocks);
    for (int block = first; block < end; ++block) {
      gather(job, slice, block, shared);
      pack(job, slice, block, shared);
      if (job.tail_tiles > 0 && block < job.keys.sparse_blocks) {
        summarise_block(job, slice, block, shared, total);
      }
      E::sync();
    }
    if (job.tail_tiles == 0) return;
    store_partial(job, slice, chunk, total);
    if (chunk == job.chunks - 1) pad_tail(job, slice);
  }

  RDNA35_INLINE static void gather(const Job& job, Slice slice, int block, Shared& shared) {
    const int batch = slice.head / job.key_heads, head = slice.head % job.key_heads;
    const KeyMask& mask = job.key_mask;
    const int64_t mask_row = batch * mask.batch_stride + head * mask.head_stride;
    const auto tokens = E::tokens([&](int row) {
      const int token = job.keys.token(block, row);
      if (!mask.data || token == kNoToken) return token;
      return mask.data[mask_row + token * mask.token_stride] ? token : kNoToken;
    });
    const InputRows k = rows_of(job.k, batch, head).from_channel(slice.first());
    E::template gather_keys<kBlock>(shared.keys, k, tokens);
    E::template gather_values<kSlices * kBlock>(shared.values, rows_of(job.v, batch, head), tokens);
    E::mark_present(tokens, &shared.present);
    E::await_gathers();
  }

  RDNA35_INLINE static void pack(const Job& job, Slice slice, int block, const Shared& shared) {
    const int offset = slice.index * kSliceSize;
    const Chunk* const keys = reinterpret_cast<const Chunk*>(shared.keys);
    const Chunk* const values = reinterpret_cast<const Chunk*>(shared.values + offset);
    Chunk* const packed = reinterpret_cast<Chunk*>(job.key_tile(slice.head, block) + offset);
    for (int i = E::thread(); i < slice.channels() * kBlock / kChunk; i += E::kThreads) {
      packed[i] = keys[i];
      packed[i + kBlock * E::kWidth / kChunk] = values[i];
    }
    if (slice.index == 0 && E::thread() == 0) {
      job.present[int64_t{slice.head} * job.keys.blocks + block] = shared.present;
    }
  }

  // The block becomes one key of the tail: its means, weighted by its length.
  RDNA35_INLINE static void store_tail_key(const Job& job, Slice slice, int block, int length,
                                           const Mean& key, const Mean& value) {
    Bits16* const keys = job.summary_tile(slice.head, block / kBlock * 2);
    Bits16* const values = keys + kBlock * E::kWidth;
    for_channels(key, slice.index, E::kWidth, [&](int channel, float mean) {
      keys[E::key_index(block % kBlock, channel)] = E::narrow(mean);
    });
    for_channels(value, slice.index, E::kWidth, [&](int channel, float mean) {
      values[E::value_index(block % kBlock, channel)] = E::narrow(mean);
    });
    if (slice.index == 0 && E::thread() == 0) {
      job.tail_bias[int64_t{slice.head} * job.tail_tiles * kBlock + block] =
          E::log2(length) / job.log2_scale;
    }
  }

  RDNA35_INLINE static void pad_tail(const Job& job, Slice slice) {
    for (int block = job.keys.sparse_blocks; block < job.tail_tiles * kBlock; ++block) {
      store_tail_key(job, slice, block, 0, Mean{}, Mean{});
    }
  }

  RDNA35_INLINE static void summarise_block(const Job& job, Slice slice, int block,
                                            const Shared& shared, Square (&total)[kSlices]) {
    Square values = E::transposed_values(shared.values + slice.index * kSliceSize);
    const Mean value_mean = mean_of(values, shared.present);
    Square keys = E::transposed_keys(shared.keys);
    const Mean key_mean = mean_of(keys, shared.present);
    store_tail_key(job, slice, block, E::popcount(shared.present), key_mean, value_mean);
    for_channels(key_mean, slice.index, job.k.dim, [&](int channel, float mean) {
      job.key_mean_channel(slice.head, channel)[block] = mean;
    });

    // An absent key centres to -mean, but meets a zero value.
    for_elements<E, kBlock>([&](int r, int e) {
      keys.at(r, e) = keys.at(r, e) * kShrink - key_mean.rows[r] * kShrink;
    });
    const auto centred = E::weights(keys);
    Real squares[E::kRows] = {};
    RDNA35_UNROLL
    for (int columns = 0; columns < kSlices; ++columns) {
      Square covariance{};
      E::add_weighted(covariance, centred, shared.values + columns * kSliceSize);
      for_elements<E, kBlock>([&](int r, int e) {
        squares[r] += covariance.at(r, e) * covariance.at(r, e);
        total[columns].at(r, e) += covariance.at(r, e);
      });
    }
    float square = 0;
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) {
      E::each_row(r, squares[r], [&](int, float value) { square += value; });
    }
    square = E::wave_sum(square) / (kShrink * kShrink);
    if (E::lane() == 0) {
      job.square_part(slice.head, slice.index * E::kWaves + E::wave())[block] = square;
    }
  }

  RDNA35_INLINE static void store_partial(const Job& job, Slice slice, int chunk,
                                          Square (&total)[kSlices]) {
    float* const partial = job.partial(slice.head, chunk);
    const int dim = job.k.dim;
    RDNA35_UNROLL
    for (int columns = 0; columns < kSlices; ++columns) {
      for_elements<E, kBlock>([&](int r, int e) {
        const int column = columns * kBlock + column_of<E>(e);
        E::each_row(r, total[columns].at(r, e), [&](int row, float value) {
          if (column < dim && slice.first() + row < dim) {
            partial[column * dim + slice.first() + row] = value / kShrink;
          }
        });
      });
    }
  }
};

}  // namespace rdna35
