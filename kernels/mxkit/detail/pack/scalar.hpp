/// Scalar back end: from stored codes to a panel's rows.
#pragma once

#include "mxkit/detail/operands.hpp"
#include "mxkit/detail/scalar/spans.hpp"

namespace mxkit::detail::scalar {

/// Zero outside the matrix.
inline unsigned code_at(const StoredCodes& from, size_t line, size_t k) {
  if (line >= from.lines || k >= from.k) return 0;
  return load_code(from.nibbles, from.codes + ((from.nontail ? k : line) * from.stride),
                   from.nontail ? line : k);
}

inline void pack_codes(Scalar, const StoredCodes& from, size_t column, Range ks, uint8_t* to) {
  for (size_t k = ks.begin; k < ks.end; k += from.nibbles ? 2 : 1) {
    for (size_t line = column; line < column + panel_width; ++line) {
      const unsigned high = from.nibbles ? code_at(from, line, k + 1) : 0;
      *to++ = static_cast<uint8_t>(code_at(from, line, k) | (high << 4));
    }
  }
}

}  // namespace mxkit::detail::scalar
