/// RVV back end: two ways to read a panel's rows of bytes, four rows at a time. A lane is a column.
#pragma once

#include "mxkit/detail/pack/layout.hpp"
#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

/// A panel's vectors have the lanes of one register of bytes, because longer gathers are slow.
using ByteRow = U8<m2>;
using FloatRow = F32<m2>;

/// Calls `body(first, vl)` on as many of a panel's columns at a time as a vector has lanes.
template <class Body>
MXKIT_DETAIL_INLINE void for_each_slice(size_t columns, Body body) {
  const size_t lanes = ByteRow::lanes();
  for (size_t first = 0; first < columns; first += lanes)
    MXKIT_DETAIL_CALL body(first, lesser(lanes, columns - first));
}

/// Rows that are in memory as such.
struct PackedRows {
  static constexpr size_t stride = 1;
  const uint8_t* next;
  size_t gap;  ///< Bytes between one k-block's rows and the next one's.

  template <class Use>
  MXKIT_DETAIL_INLINE void next_four(size_t vl, Use use) {
    const uint8_t* const row = next;
    next += 4 * panel_width;
    MXKIT_DETAIL_CALL use(ByteRow::load(row, vl), ByteRow::load(row + panel_width, vl),
                          ByteRow::load(row + (2 * panel_width), vl),
                          ByteRow::load(row + (3 * panel_width), vl));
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

  template <class Use>
  MXKIT_DETAIL_INLINE void next_four(size_t vl, Use use) {
    const auto words =
        U32<m2>::load(reinterpret_cast<const uint32_t*>(next), stride / sizeof(uint32_t), vl);
    next += sizeof(uint32_t);
    const auto low = narrow(words, 0, vl);
    const auto high = narrow(words, 16, vl);
    MXKIT_DETAIL_CALL use(narrow(low, 0, vl), narrow(low, 8, vl), narrow(high, 0, vl),
                          narrow(high, 8, vl));
  }
  void end_k_block() {}
};

/// Stores each vector as the next row of a panel.
template <class T, class... Vectors>
MXKIT_DETAIL_INLINE void store_rows(T*& row, size_t vl, Vectors... vectors) {
  ((store(row, vectors, vl), row += panel_width), ...);
}

}  // namespace mxkit::detail::rvv
