/// RVV back end: from stored codes to a panel's rows.
#pragma once

#include "mxkit/detail/operands.hpp"
#include "mxkit/detail/rvv/bytes.hpp"
#include "mxkit/detail/rvv/panel_rows.hpp"

namespace mxkit::detail::rvv {

/// From a tail tensor. `ks` lies within the matrix.
inline void pack_lines(const StoredCodes& from, size_t line, Range ks, uint8_t* to, size_t vl) {
  const size_t whole_bytes = from.bytes(ks.size());
  const uint8_t* const first = from.codes + (line * from.stride) + from.bytes(ks.begin);
  size_t byte = 0;
  if (StoredRows rows{first, from.stride}; rows.is_aligned()) {
    for (; byte + 4 <= whole_bytes; byte += 4)
      rows.next_four(vl, [&](auto... four) { store_rows(to, vl, four...); });
  }
  for (; byte < whole_bytes; ++byte)
    store_rows(to, vl, ByteRow::load(first + byte, from.stride, vl));
  if (from.nibbles && ks.size() % 2 != 0)
    store(to, bit_and(ByteRow::load(first + byte, from.stride, vl), 0x0F, vl), vl);
}

/// From a non-tail tensor. `ks` lies within the matrix, and `line` is even.
inline void pack_columns(const StoredCodes& from, size_t line, Range ks, uint8_t* to, size_t vl) {
  const bool nibbles = from.nibbles;
  const auto codes_at = [&](size_t k) {
    return load_codes<m2>(nibbles, from.codes + (k * from.stride) + (nibbles ? line / 2 : line),
                          vl);
  };
  for (size_t k = ks.begin; k < ks.end; k += nibbles ? 2 : 1) {
    auto row = codes_at(k);
    if (nibbles && k + 1 < ks.end) row = mul_add(row, 16, codes_at(k + 1), vl);
    store_rows(to, vl, row);
  }
}

inline void pack_codes(Rvv, const StoredCodes& from, size_t column, Range ks, uint8_t* to) {
  const size_t columns = lesser(panel_width, from.lines - column);
  const size_t rows = from.bytes(ks.size());
  if (columns != panel_width || ks.end > from.k) zero_bytes(Rvv{}, to, 1, rows * panel_width);
  const Range present{ks.begin, lesser(ks.end, from.k)};
  for_each_slice(columns, [&](size_t first, size_t vl) {
    if (from.nontail) return pack_columns(from, column + first, present, to + first, vl);
    pack_lines(from, column + first, present, to + first, vl);
  });
}

}  // namespace mxkit::detail::rvv
