/// RVV back end: moving codes between stored weights and a panel's rows.
#pragma once

#include "mxkit/detail/operands.hpp"
#include "mxkit/detail/pack/gguf_block.hpp"
#include "mxkit/detail/rvv/bytes.hpp"
#include "mxkit/detail/rvv/panel_rows.hpp"

namespace mxkit::detail::rvv {

/// From a tail tensor. `ks` lies within the matrix.
template <int W>
void pack_lines(const StoredCodes& from, size_t line, Range ks, uint8_t* to, size_t vl) {
  const size_t whole_bytes = from.bytes(ks.size());
  const uint8_t* const first = from.codes + (line * from.stride) + from.bytes(ks.begin);
  size_t byte = 0;
  if (StoredRows rows{first, from.stride}; rows.is_aligned()) {
    for (; byte + 4 <= whole_bytes; byte += 4)
      rows.next_four<W>(vl, [&](auto... four) { store_rows(to, vl, four...); });
  }
  for (; byte < whole_bytes; ++byte) store_rows(to, vl, U8<W>::load(first + byte, from.stride, vl));
  if (from.nibbles && ks.size() % 2 != 0)
    store(to, bit_and(U8<W>::load(first + byte, from.stride, vl), 0x0F, vl), vl);
}

/// From a non-tail tensor. `ks` lies within the matrix, and `line` is even.
template <int W>
void pack_columns(const StoredCodes& from, size_t line, Range ks, uint8_t* to, size_t vl) {
  const bool nibbles = from.nibbles;
  const auto codes_at = [&](size_t k) {
    return load_codes<W>(nibbles, from.codes + (k * from.stride) + (nibbles ? line / 2 : line), vl);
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
  with_width([&]<int W>() {
    for_each_slice<W>(columns, [&](size_t first, size_t vl) {
      // Unpacking nibbles needs a vector of half the width, and Zve32x has none below mf4.
      if (from.nontail)
        return pack_columns<greater(W, m1)>(from, column + first, present, to + first, vl);
      pack_lines<W>(from, column + first, present, to + first, vl);
    });
  });
}

/// Calls `body.operator()<Bytes>(first, vl)` over `lanes` lanes, with the shortest vector that
/// holds them. A strided access may cost by the vector's length, whatever `vl` is.
template <int Lmul = mf4, class Body>
MXKIT_DETAIL_INLINE void for_each_tight_step(size_t lanes, Body body) {
  using Bytes = Vec<uint8_t, Lmul>;
  if constexpr (Lmul != m1) {
    if (lanes > Bytes::lanes()) return for_each_tight_step<Lmul + 1>(lanes, body);
  }
  for_each_step(lanes, Bytes::lanes(),
                [&](size_t first, size_t vl) { body.template operator()<Bytes>(first, vl); });
}

inline void copy_lanes(Rvv, uint8_t* to, size_t stride, const uint8_t* from, size_t from_stride,
                       size_t lanes) {
  for_each_tight_step(lanes, [&]<class Bytes>(size_t lane, size_t vl) {
    store(to + (lane * stride), stride, load<Bytes>(from + (lane * from_stride), from_stride, vl),
          vl);
  });
}

inline void regroup_nibbles(Rvv, BytePairs<uint8_t> to, BytePairs<const uint8_t> from, size_t pairs,
                            size_t lanes) {
  for_each_tight_step(lanes, [&]<class Bytes>(size_t lane, size_t vl) {
    const uint8_t* source = from.first + (lane * from.lane_stride);
    uint8_t* target = to.first + (lane * to.lane_stride);
    for (size_t left = pairs; left != 0; --left, source += from.next, target += to.next) {
      const auto first = load<Bytes>(source, from.lane_stride, vl);
      const auto second = load<Bytes>(source + from.apart, from.lane_stride, vl);
      store(target, to.lane_stride, mul_add(bit_and(first, 0x0F, vl), 16, second, vl), vl);
      store(target + to.apart, to.lane_stride,
            bit_or(shift_right(first, 4, vl), bit_and(second, 0xF0, vl), vl), vl);
    }
  });
}

}  // namespace mxkit::detail::rvv
