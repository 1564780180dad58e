// A route is the set of key blocks that a query block attends to exactly.
#pragma once

#include "core/stages/blend.h"
#include "core/stages/packed_keys.h"

namespace rdna35 {

// Most routes hold only full blocks, and attention need not look those up.
struct alignas(kAlignment) RouteLength {
  int blocks;       // in 16 bits
  int first;        // the key block that those start with
  int plain;        // so many of the first have 64 keys each, and are not blended
  int after_plain;  // where to look for the next
  int left_out;     // blocks that hold keys, but are not in the route
  int rounded;      // blocks in 8 bits
  Blend blend;
};

// A key block, and how much of it is exact.
struct RoundedBlock {
  static constexpr int kWhole = 1 << 15;
  uint32_t bits;

  RDNA35_INLINE static RoundedBlock of(int key_block, float share) {
    return {uint32_t(key_block) | uint32_t(share * kWhole) << 16};
  }
  RDNA35_INLINE unsigned key_block() const { return bits & 0xffff; }
  RDNA35_INLINE float share() const { return int(bits >> 16) * (1.0f / kWhole); }
};
// Two runs of sparse blocks may each end with a short one.
static_assert(kMaxTokens / kBlock + 2 <= 0xffff);

struct Routes {
  Routes(Arena& arena, const Call& call)
      : bits(arena, call.heads.queries, call.queries.layout.blocks,
             call.keys.layout.blocks ? ceil_div(call.keys.layout.blocks, 64) : 1),
        lengths(arena, call.heads.queries, call.queries.layout.blocks) {}

  // 64-bit arithmetic takes a GPU twice the instructions.
  RDNA35_INLINE const uint32_t* halves(int head, int block) const {
    return reinterpret_cast<const uint32_t*>(bits(head, block));
  }

  Table<uint64_t> bits;        // [query head][block][word], a bit for each key block
  Table<RouteLength> lengths;  // [query head][block]
  // [query head][sparse block][turn]: the part of a route that is in 8 bits, and so not in `bits`.
  Table<RoundedBlock> rounded = {};
};

// What every kernel that chooses routes shares. A workgroup routes a group of query blocks.
struct Router {
  static constexpr int kGroup = 8;

  Router(const Call& call, const PackedKeys& packed, const Routes& routes,
         int group_blocks = kGroup)
      : heads(call.heads),
        queries(call.queries),
        sparse_key_blocks(call.keys.layout.sparse_blocks),
        group_blocks(group_blocks),
        groups(ceil_div(queries.layout.blocks, group_blocks)),
        present(packed.present),
        routes(routes) {}
  int64_t all_groups() const { return int64_t{heads.queries} * groups; }

  // Calls visit(block, rivals) for this wave's share of a group. The first `rivals` key blocks
  // compete for a place in that block's route, and the others are part of it.
  template <class E, class Visit>
  RDNA35_INLINE void for_blocks(int group, Visit visit) const {
    const int first = group % groups * group_blocks,
              end = smaller(first + group_blocks, queries.layout.blocks);
    for (int block = first + E::wave(); block < end; block += E::kWaves) {
      visit(block, block < queries.layout.sparse_blocks ? sparse_key_blocks : 0);
    }
  }

  // Takes winners(word) in order, and returns the route's length. A block with no token is never
  // part of a route.
  template <class E, class Winners>
  RDNA35_INLINE int write(int head, int block, int rivals, Winners winners) const {
    return write<E>(head, block, rivals, winners, Blend::none(),
                    [](int, uint64_t, int) { return uint64_t{0}; });
  }

  // list(word, exact, listed) appends some of those to the blocks in 8 bits, and returns them.
  template <class E, class Winners, class List>
  RDNA35_INLINE int write(int head, int block, int rivals, Winners winners, Blend blend,
                          List list) const {
    const uint64_t* const keys_of = present(heads.key_head_of(head));
    const bool has_queries = queries.present<E>(head, block) != 0;
    RouteLength length{};
    length.blend = blend;
    for (int word = 0; word < routes.bits.columns; ++word) {
      const int first = word * 64, count = smaller(present.rows - first, 64);
      const uint64_t unrivalled = ~low_bits(larger(rivals - first, 0));
      const auto keys = [&](int i) { return i < count ? keys_of[first + i] : 0; };
      const uint64_t usable = has_queries ? E::mask_of([&](int i) { return keys(i) != 0; }) : 0;
      const uint64_t full = E::mask_of([&](int i) { return ~keys(i) == 0; });
      const uint64_t exact = (winners(word) | unrivalled) & usable;
      const uint64_t rounded = list(word, exact, length.rounded);
      const uint64_t route = exact & ~rounded;
      const auto bits_before = [](uint64_t bits) { return ~bits & (bits - 1); };
      if (length.blocks == 0 && route != 0) length.first = first + E::popcount(bits_before(route));
      if (length.plain == length.blocks) {
        const uint64_t before = bits_before(blend.blends() ? route : route & ~full);
        length.plain += E::popcount(route & before);
        length.after_plain = first + E::popcount(before);
      }
      length.blocks += E::popcount(route);
      length.rounded += E::popcount(rounded);
      length.left_out += E::popcount(usable & ~exact);
      if (E::lane() == 0) routes.bits(head, block)[word] = route;
    }
    if (E::lane() == 0) *routes.lengths(head, block) = length;
    return length.blocks;
  }

  Heads heads;
  Blocks queries;
  int sparse_key_blocks;
  int group_blocks;
  int groups;  // in a head
  Table<uint64_t> present;
  Routes routes;
};

}  // namespace rdna35
