// A call's tensors as kernels see them: heads, cut into blocks.
//
// A `head` counts the heads of all batch items.
#pragma once

#include "core/stages/block_layout.h"

namespace rdna35 {

struct Heads {
  int queries, keys;  // in the call
  int per_item;       // query heads in a batch item
  int group;          // query heads that share a key head

  // Batch items share their key heads if they all have the same keys, values and mask.
  RDNA35_INLINE int key_head_of(int query_head) const {
    if (keys == queries) return query_head;
    const int key_head = query_head / group;
    return key_head < keys ? key_head : key_head % keys;
  }
};

struct Scale {
  float natural, log2;  // the second is the first times log2(e)
};

// q, or k.
struct Blocks {
  Input tensor;
  BlockLayout layout;
  KeyMask mask = {};
  const int* regrouped = nullptr;  // [head][sparse block][row]: tokens, if a method has moved them

  RDNA35_INLINE InputRows rows(int head) const { return rows_of(tensor, head); }

  // A masked key is no token.
  RDNA35_INLINE int laid_out(int head, int block, int row) const {
    const int token = layout.token(block, row), heads = tensor.heads;
    if (!mask.data) return token;
    const uint8_t* const flags =
        mask.data + head / heads * mask.batch_stride + head % heads * mask.head_stride;
    return flags[larger(token, 0) * mask.token_stride] ? token : kNoToken;
  }

  RDNA35_INLINE int token(int head, int block, int row) const {
    if (!regrouped || block >= layout.sparse_blocks) return laid_out(head, block, row);
    return regrouped[(int64_t{head} * layout.sparse_blocks + block) * kBlock + row];
  }

  // [wave] A bit for each row that has a token.
  template <class E>
  RDNA35_INLINE uint64_t present(int head, int block) const {
    if (!mask.data && !regrouped && layout.is_surely_full(block)) return ~uint64_t{0};
    return E::mask_of([&](int row) { return token(head, block, row) != kNoToken; });
  }
};

// The tokens of one block after another. Each is looked up a block early, which hides its latency.
template <class E>
class TokenWalk {
 public:
  RDNA35_INLINE TokenWalk(const Blocks& blocks, int head, int first)
      : blocks_(blocks), head_(head), block_(first), upcoming_(look_up()) {}

  RDNA35_INLINE typename E::Tokens next() {
    const auto tokens = upcoming_;
    ++block_;
    upcoming_ = look_up();
    return tokens;
  }

 private:
  RDNA35_INLINE typename E::Tokens look_up() const {
    const int block = smaller(block_, blocks_.layout.blocks - 1);
    return E::tokens([&](int row) { return blocks_.token(head_, block, row); });
  }

  const Blocks& blocks_;
  int head_, block_;
  typename E::Tokens upcoming_;
};

// How a head's key blocks are shared out among workgroups.
struct Chunks {
  int blocks = 1, count = 0;

  static Chunks of_length(int all_blocks, int64_t each) {
    each = each > 1 ? each : 1;
    return {static_cast<int>(each), static_cast<int>(ceil_div(all_blocks, each))};
  }
  static Chunks at_most(int all_blocks, int count) {
    return of_length(all_blocks, ceil_div(all_blocks, count));
  }
};

// What every method starts from.
struct Call {
  Heads heads;
  Blocks queries, keys;
  Input values;
  Scale scale;
  int width;           // of a tile
  int aligned_blocks;  // so many of the first query blocks hold the tokens of the same key block

  int slices() const { return ceil_div(width, kSlice); }
  int64_t sparse_query_blocks() const {
    return int64_t{heads.queries} * queries.layout.sparse_blocks;
  }
};

}  // namespace rdna35
