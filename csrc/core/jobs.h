// What the host tells the kernels. Each kernel takes one of these structs, by value.
#pragma once

#include <variant>

#include "core/block_layout.h"

namespace rdna35 {

// Kernels are compiled for these tile widths; a head is zero-padded to the next one.
inline constexpr int kWidths[] = {32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256};

inline constexpr int kRouteRows = 8;        // query blocks that a workgroup routes together
inline constexpr int kCorrectionRun = 512;  // elements of H-bar that a workgroup sums

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

// Up to three unaligned inputs, each to be copied to contiguous memory.
struct CopyJob {
  struct Copy {
    Input from;
    Output to;
    int blocks;  // in a head
    int items;
  } copies[3];
};

struct Operands {
  Input q, k, v;
  Output out;
  int query_heads, key_heads;  // in a batch item
  int group;                   // query heads that share a key head
  float scale, log2_scale;     // the second is scale x log2(e)
};

struct BlockDiagonalJob : Operands {
  int blocks;
  bool causal;
};

struct ChunkTotals {
  int keys;
  float bounds[kMaxDim / kBlock * kMaxWaves];  // on the rows of its partial that each wave made
};

// Arrays are indexed by `head`, which counts the heads of all batch items.
struct PisaJob : Operands {
  KeyMask key_mask;
  BlockLayout queries, keys;
  int batch;
  bool shared_keys;  // every batch item has the same keys, values and mask
  int exact_blocks;
  int width, slices;         // of a tile: its channels, and how many runs of 64 cover them
  int route_words;           // 64-bit words with a bit for each key block
  int tail_tiles;            // tiles with a row for each sparse key block; 0 if the call is dense
  int summary_tiles;         // 0 too if the call is dense
  int chunk_blocks, chunks;  // key blocks that a workgroup summarises, and such chunks in a head
  int key_items;             // statistics items that take keys; the rest take a query block each
  int route_groups;          // runs of kRouteRows query blocks in a head
  int route_slots;           // workgroups that route; the rest sum H-bar

  // [key head][tile]. First the summary: K means and V means for each tail tile, then H-bar^T for
  // each slice. Then K and V of each block.
  Bits16* tiles;
  uint64_t* present;     // [key head][block], a bit for each row that holds a key
  uint64_t* routes;      // [query head][block][route_words], a bit for each exact block
  uint8_t* route_bytes;  // the same as bytes, for pisa_routes; else null
  // The rest exist only if tail_tiles > 0.
  float* tail_bias;     // [key head][tail_tiles x 64], log(keys in the block) / scale
  float* gain;          // [key head], what the stored H-bar is to be multiplied by
  float* query_means;   // [query head][sparse block][width]
  float* key_means;     // [key head][width][sparse block]
  float* squares;       // [key head][slices x kMaxWaves][sparse block], parts of |H_j|^2
  float* partials;      // [key head][chunk][V channel][K channel], sums of H_j
  ChunkTotals* totals;  // [key head][chunk]
  uint32_t* ranks;      // [route slot][kRouteRows][sparse key block]

  RDNA35_INLINE int key_head_of(int query_head) const {
    return (shared_keys ? query_head % query_heads : query_head) / group;
  }
  RDNA35_INLINE Bits16* summary_tile(int64_t key_head, int index) const {
    return tiles + (key_head * (summary_tiles + 2 * keys.blocks) + index) * kBlock * width;
  }
  RDNA35_INLINE Bits16* key_tile(int64_t key_head, int block) const {
    return summary_tile(key_head, summary_tiles + 2 * block);
  }
  RDNA35_INLINE uint64_t* present_of(int64_t key_head) const {
    return present + key_head * keys.blocks;
  }
  RDNA35_INLINE float* tail_bias_of(int64_t key_head) const {
    return tail_bias + key_head * tail_tiles * kBlock;
  }
  RDNA35_INLINE uint64_t* route(int64_t query_head, int block) const {
    return routes + (query_head * queries.blocks + block) * route_words;
  }
  RDNA35_INLINE float* query_mean(int64_t query_head, int block) const {
    return query_means + (query_head * queries.sparse_blocks + block) * width;
  }
  RDNA35_INLINE float* key_mean_channel(int64_t key_head, int channel) const {
    return key_means + (key_head * width + channel) * keys.sparse_blocks;
  }
  RDNA35_INLINE float* square_part(int64_t key_head, int part) const {
    return squares + (key_head * slices * kMaxWaves + part) * keys.sparse_blocks;
  }
  RDNA35_INLINE ChunkTotals& totals_of(int64_t key_head, int chunk) const {
    return totals[key_head * chunks + chunk];
  }
  RDNA35_INLINE float* partial(int64_t key_head, int chunk) const {
    return partials + (key_head * chunks + chunk) * width * width;
  }
};

enum class Kernel { kCopy, kBlockDiagonal, kStatistics, kRouting, kAttention };

// `items` workgroups of one kernel.
struct Launch {
  Kernel kernel;
  DType dtype;
  int width;
  int64_t items;  // fits an int once Plan::check has passed
  std::variant<const CopyJob*, const BlockDiagonalJob*, const PisaJob*> job;
};

}  // namespace rdna35
