/// RVV back end: two ways to read a panel's rows of bytes, four rows at a time. A lane is a column.
#pragma once

#include "mxkit/detail/panel_map.hpp"
#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

/// A product's vectors have the lanes of one register of bytes, because longer gathers are slow.
using ByteRow = U8<m2>;
using FloatRow = F32<m2>;

/// Calls `body(first, vl)` on as many of a panel's columns at a time as a vector has lanes.
template <class Body>
MXKIT_DETAIL_INLINE void for_each_slice(size_t columns, Body body) {
  for_each_step(columns, ByteRow::lanes(), body);
}

/// Rows that are in memory as such.
class PackedRows {
 public:
  /// `gap` bytes lie between one part's rows and the next one's.
  PackedRows(const uint8_t* first, size_t gap) : row_(first), gap_(gap) {}

  template <class Use>
  MXKIT_DETAIL_INLINE void next_four(size_t vl, Use use) {
    const uint8_t* const row = row_;
    row_ += 4 * panel_width;
    MXKIT_DETAIL_CALL use(ByteRow::load(row, vl), ByteRow::load(row + panel_width, vl),
                          ByteRow::load(row + (2 * panel_width), vl),
                          ByteRow::load(row + (3 * panel_width), vl));
  }
  void end_part() { row_ += gap_; }

 private:
  const uint8_t* row_;
  size_t gap_;
};

/// Rows made from a tail tensor's lines. A strided load costs by the element, so it takes words.
class StoredRows {
 public:
  static bool can_read(const uint8_t* first, size_t stride) {
    return (reinterpret_cast<std::uintptr_t>(first) | stride) % sizeof(uint32_t) == 0;
  }
  StoredRows(const uint8_t* first, size_t stride)
      : word_(reinterpret_cast<const uint32_t*>(first)), stride_(stride / sizeof(uint32_t)) {}

  template <class Use>
  MXKIT_DETAIL_INLINE void next_four(size_t vl, Use use) {
    const auto words = U32<m2>::load(word_++, stride_, vl);
    const auto low = narrow(words, 0, vl);
    const auto high = narrow(words, 16, vl);
    MXKIT_DETAIL_CALL use(narrow(low, 0, vl), narrow(low, 8, vl), narrow(high, 0, vl),
                          narrow(high, 8, vl));
  }
  void end_part() {}

 private:
  const uint32_t* word_;
  size_t stride_;
};

/// Stores each vector as the next row of a panel.
template <class T, class... Vectors>
MXKIT_DETAIL_INLINE void store_rows(T*& row, size_t vl, Vectors... vectors) {
  ((store(row, vectors, vl), row += panel_width), ...);
}

}  // namespace mxkit::detail::rvv
