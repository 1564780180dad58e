// What lets one kernel source compile as HIP, CUDA and plain C++.
#pragma once

#include <cmath>
#include <cstdint>

#include "rdna35/attention.h"

// Forced inlining also keeps the CPU engine's instruction sets apart: the linker would otherwise
// merge the AVX-512 and portable copies of a shared helper.
#if defined(__CUDACC__) || defined(__HIP__)
#define RDNA35_INLINE __attribute__((device, always_inline)) inline
#define RDNA35_ON_HOST_TOO __attribute__((host))
#define RDNA35_UNROLL _Pragma("unroll")
#define RDNA35_NO_UNROLL _Pragma("unroll 1")
#else
#define RDNA35_INLINE __attribute__((always_inline)) inline
#define RDNA35_ON_HOST_TOO
#define RDNA35_UNROLL
#define RDNA35_NO_UNROLL
#endif

namespace rdna35 {

using Bits16 = uint16_t;  // a bf16 or fp16 number

// The unit in which tensors and tiles move.
inline constexpr int kChunk = kAlignment / sizeof(Bits16);
struct alignas(kAlignment) Chunk {
  uint32_t words[4];
};

struct alignas(kAlignment) Quad {
  float elements[4];
};

// A block of tokens, kBlock, is the unit of routing. It fills one tile, or one workgroup's rows.
inline constexpr int kTileRows = kBlock;   // keys or values in a tile
inline constexpr int kQueryRows = kBlock;  // rows of a fragment, which a workgroup shares
inline constexpr int kSlice = kBlock;      // channels that are contiguous in a tile
inline constexpr int kSliceSize = kTileRows * kSlice, kMaxSlices = kMaxDim / kSlice;
inline constexpr int kBands = 4, kBandRows = kQueryRows / kBands;  // a fragment's rows, in runs
inline constexpr int kMaxWaves = 4;                                // in a workgroup, on any engine
inline constexpr float kInfinity = INFINITY;
// Where running maxima start: finite, so that a row with only masked keys never has inf - inf.
inline constexpr float kLowestScore = -1e37f;

// Products take other work to do while they run. This is none.
struct Idle {
  RDNA35_INLINE void operator()() const {}
};

// The rows and keys of a product that matter. An engine may leave out the others.
struct Extent {
  int rows = kQueryRows, keys = kTileRows;
};

RDNA35_ON_HOST_TOO RDNA35_INLINE constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

template <class E>
inline constexpr int kSlices = ceil_div(E::kWidth, kSlice);

// Calls visit(index) for this wave's share of the item's kMaxWaves indices, if below `count`.
template <class E, class Visit>
RDNA35_INLINE void for_waves(int item, int count, Visit visit) {
  for (int i = E::wave(); i < kMaxWaves; i += E::kWaves) {
    if (item * kMaxWaves + i < count) visit(item * kMaxWaves + i);
  }
}

// These take scalars and the CPU engine's vectors. A NaN in `a` comes through.
template <class T>
RDNA35_INLINE T smaller(T a, T b) {
  return b < a ? b : a;
}
template <class T>
RDNA35_INLINE T larger(T a, T b) {
  return b > a ? b : a;
}

// Multiples of the golden ratio: any run of indices spreads evenly over 32 bits.
RDNA35_INLINE uint32_t scrambled(uint32_t index) { return index * 0x9e3779b9u; }

RDNA35_INLINE uint64_t low_bits(int count) {
  return count >= 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1;
}

// One head of a tensor. Rows are aligned, and channels from `dim` on read as zero.
template <class Element>
struct Rows {
  Element* data;
  int64_t stride;
  int dim;

  RDNA35_INLINE Element* operator[](int token) const { return data + token * stride; }
  RDNA35_INLINE Rows from_channel(int first) const { return {data + first, stride, dim - first}; }
};
using InputRows = Rows<const Bits16>;
using OutputRows = Rows<Bits16>;

// `head` counts the heads of all batch items.
template <class Element, class Data>
RDNA35_INLINE Rows<Element> head_rows(const View<Data>& view, int head) {
  const unsigned heads = view.heads, item = head / heads;
  const int64_t offset = item * view.batch_stride + (head - item * heads) * view.head_stride;
  return {static_cast<Element*>(view.data) + offset, view.token_stride, static_cast<int>(view.dim)};
}
RDNA35_INLINE InputRows rows_of(const Input& view, int head) {
  return head_rows<const Bits16>(view, head);
}
RDNA35_INLINE OutputRows rows_of(const Output& view, int head) {
  return head_rows<Bits16>(view, head);
}

}  // namespace rdna35
