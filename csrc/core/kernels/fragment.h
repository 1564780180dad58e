// A fragment is a thread's share of a 64-row fp32 matrix: at(r, e) is its element e of its row r.
#pragma once

#include "core/portable.h"

namespace rdna35 {

template <class E, int Columns>
using Fragment = typename E::template Fragment<Columns>;

template <class E, class Visit>
RDNA35_INLINE void for_rows(Visit visit) {
  RDNA35_UNROLL
  for (int r = 0; r < E::kRows; ++r) visit(r);
}

// Calls visit(r, e) for each element of a fragment that this thread holds.
template <class E, int Columns, class Visit>
RDNA35_INLINE void for_elements(Visit visit) {
  RDNA35_UNROLL
  for (int e = 0; e < Columns / E::kColumnSplit; ++e) {
    RDNA35_UNROLL
    for (int r = 0; r < E::kRows; ++r) visit(r, e);
  }
}

template <class E>
RDNA35_INLINE int column_of(int e) {
  return E::first_column() + E::column_offset(e);
}

// Gives no weight to the columns whose bit is clear.
template <class E>
RDNA35_INLINE void keep_columns(Fragment<E, kBlock>& scores, uint64_t columns) {
  if (columns == ~uint64_t{0}) return;
  const uint64_t mine = columns >> E::first_column();
  for_elements<E, kBlock>([&](int r, int e) {
    if (!(mine >> E::column_offset(e) & 1)) scores.at(r, e) = E::splat(-kInfinity);
  });
}

}  // namespace rdna35
