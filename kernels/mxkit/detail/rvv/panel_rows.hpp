/// RVV back end: two ways to read a panel's rows of bytes, four rows at a time. A lane is a column.
#pragma once

#include <utility>

#include "mxkit/detail/pack/layout.hpp"
#include "mxkit/detail/rvv/core.hpp"

namespace mxkit::detail::rvv {

/// The *width* `W` of a panel's vectors is at most m2, because longer gathers are slow. An
/// instruction costs by its LMUL and not by its `vl`, so a wide core takes the least that has a
/// lane for each column.
constexpr int width_at(size_t vlen) {
  if (vlen >= 32 * panel_width) return mf2;
  return vlen >= 16 * panel_width ? m1 : m2;
}
/// The shortest VLEN at which a width below m2 is right.
constexpr size_t vlen_for(int width) { return (32 * panel_width) >> (width - mf2); }

/// Returns `body.operator()<this core's width>()`. A build that names its core has only that one's
/// width, and if `-march` allows a shorter VLEN, m2 too.
template <int W = mf2, class Body>
MXKIT_DETAIL_INLINE auto with_width(Body body) {
  constexpr bool is_sure = W == m2 || shortest_vlen >= vlen_for(W);
  if constexpr (is_sure) {
    MXKIT_DETAIL_CALL return body.template operator()<W>();
  } else {
    if constexpr (named_core.vlen == 0 || W == width_at(named_core.vlen)) {
      if (vlen() >= vlen_for(W)) MXKIT_DETAIL_CALL return body.template operator()<W>();
    }
    return with_width<W + 1>(body);
  }
}

using ByteRow = U8<m2>;

/// Calls `body(first, vl)` on as many of a panel's columns at a time as a vector has lanes.
template <int W, class Body>
MXKIT_DETAIL_INLINE void for_each_slice(size_t columns, Body body) {
  const size_t lanes = W == m2 ? ByteRow::lanes() : columns;
  for (size_t first = 0; first < columns; first += lanes)
    MXKIT_DETAIL_CALL body(first, lesser(lanes, columns - first));
}

/// Rows that are in memory as such.
struct PackedRows {
  static constexpr size_t stride = 1;
  const uint8_t* next;
  size_t gap;  ///< Bytes between one k-block's rows and the next one's.

  template <int W, class Use>
  MXKIT_DETAIL_INLINE void next_four(size_t vl, Use use) {
    const uint8_t* const row = next;
    next += 4 * panel_width;
    MXKIT_DETAIL_CALL use(U8<W>::load(row, vl), U8<W>::load(row + panel_width, vl),
                          U8<W>::load(row + (2 * panel_width), vl),
                          U8<W>::load(row + (3 * panel_width), vl));
  }
  void end_k_block() { next += gap; }
};

/// Rows made from a tail tensor's lines. A strided load costs by the element, so it takes words.
struct StoredRows {
  const uint8_t* next;
  size_t stride;

  [[nodiscard]] bool is_aligned() const {
    return (reinterpret_cast<std::uintptr_t>(next) | stride) % sizeof(uint32_t) == 0;
  }

  template <int W, class Use>
  MXKIT_DETAIL_INLINE void next_four(size_t vl, Use use) {
    const auto words =
        U32<W>::load(reinterpret_cast<const uint32_t*>(next), stride / sizeof(uint32_t), vl);
    next += sizeof(uint32_t);
    const auto low = narrow(words, 0, vl);
    const auto high = narrow(words, 16, vl);
    MXKIT_DETAIL_CALL use(narrow(low, 0, vl), narrow(low, 8, vl), narrow(high, 0, vl),
                          narrow(high, 8, vl));
  }
  void end_k_block() {}
};

/// The next `count` rows, a multiple of four, with `vl` bytes each and no gaps: where they are, or
/// else copied to `room`.
template <int W, class Rows>
MXKIT_DETAIL_INLINE const uint8_t* end_to_end(Rows& rows, size_t count, size_t vl, uint8_t* room) {
  if (std::is_same_v<Rows, PackedRows> && vl == panel_width)
    return std::exchange(rows.next, rows.next + (count * panel_width));
  for (uint8_t* to = room; count != 0; count -= 4)
    MXKIT_DETAIL_CALL rows.template next_four<W>(
        vl, [&](auto... four) MXKIT_DETAIL_INLINED { ((store(to, four, vl), to += vl), ...); });
  return room;
}

/// Stores each vector as the next row of a panel.
template <class T, class... Vectors>
MXKIT_DETAIL_INLINE void store_rows(T*& row, size_t vl, Vectors... vectors) {
  ((store(row, vectors, vl), row += panel_width), ...);
}

}  // namespace mxkit::detail::rvv
