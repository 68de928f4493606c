/// Scalar back end: moving codes between stored weights and a panel's rows.
#pragma once

#include "mxkit/detail/operands.hpp"
#include "mxkit/detail/pack/gguf_block.hpp"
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

inline void copy_lanes(Scalar, uint8_t* to, size_t stride, const uint8_t* from, size_t from_stride,
                       size_t lanes) {
  copy_bytes(Scalar{}, to, stride, from, from_stride, lanes);
}

inline void regroup_nibbles(Scalar, BytePairs<uint8_t> to, BytePairs<const uint8_t> from,
                            size_t pairs, size_t lanes) {
  for (size_t lane = 0; lane < lanes; ++lane) {
    for (size_t pair = 0; pair < pairs; ++pair) {
      const uint8_t* const source = from.first + (lane * from.lane_stride) + (pair * from.next);
      uint8_t* const target = to.first + (lane * to.lane_stride) + (pair * to.next);
      const unsigned first = source[0];
      const unsigned second = source[from.apart];
      target[0] = static_cast<uint8_t>((first & 0x0F) | (second << 4));
      target[to.apart] = static_cast<uint8_t>((first >> 4) | (second & 0xF0));
    }
  }
}

}  // namespace mxkit::detail::scalar
