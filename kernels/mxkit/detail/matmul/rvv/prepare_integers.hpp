/// RVV back end: reading A's codes, and preparing 4-bit and int8 ones as signed bytes.
#pragma once

#include "mxkit/detail/matmul/rvv/panel_integers.hpp"
#include "mxkit/detail/rvv/bytes.hpp"

namespace mxkit::detail::rvv {

/// Calls `use(codes, offset, vl)` on pieces of the lines from an even `k` on, with a code to a
/// lane. `offset` is where the piece goes in rows that are `pitch` apart.
template <int W, class Use>
MXKIT_DETAIL_INLINE void for_each_code_vector(const StoredCodes from, Range lines, size_t k,
                                              size_t count, size_t pitch, Use use) {
  const int halving = from.nibbles ? 1 : 0;
  for_each_step(count, step_of<W>(), [&](size_t first, size_t vl) {
    const auto down_lines = [&](auto load_line) {
      for (size_t line = lines.begin, offset = first; line < lines.end; ++line, offset += pitch)
        MXKIT_DETAIL_CALL use(load_line(line), offset, vl);
    };
    const uint8_t* row = from.codes + ((k + first) >> halving);
    if (from.nontail) {
      const uint8_t* column = from.codes + ((k + first) * from.stride);
      MXKIT_DETAIL_CALL down_lines([&](size_t line) {
        const auto bytes = U8<W>::load(column + (line >> halving), from.stride, vl);
        return from.nibbles ? bit_and(shift_right(bytes, line % 2 * 4, vl), 15, vl) : bytes;
      });
    } else {
      MXKIT_DETAIL_CALL down_lines(
          [&](size_t line) { return load_codes<W>(from.nibbles, row + (line * from.stride), vl); });
    }
  });
}

inline void prepare_integers(const StoredCodes& from, Format format, Range lines, size_t k,
                             size_t count, std::int8_t* to, size_t pitch) {
  const bool nibbles = from.nibbles;
  with_nibble_table(format, [&](auto steps_of) {
    for_each_code_vector<m8>(
        from, lines, k, count, pitch, [&](auto codes, size_t offset, size_t vl) {
          if (!nibbles) return store(to + offset, view<std::int8_t>(codes), vl);
          const auto look_up_quarters = [&]<size_t... Quarter>() {
            return __riscv_vcreate_v_i8m1_i8m4(
                steps_of(ByteRow::register_at<Quarter>(codes), ByteRow::lanes())...);
          };
          MXKIT_DETAIL_CALL store(to + offset, look_up_quarters.template operator()<0, 1, 2, 3>(),
                                  vl);
        });
  });
}

/// With zeros beyond a line's end.
MXKIT_DETAIL_INLINE void prepare_padded_integers(const StoredCodes& from, Format format,
                                                 Range lines, Range ks, const Prepared& a,
                                                 size_t at) {
  const size_t count = lesser(ks.end, from.k) - ks.begin;
  const size_t padding = ks.size() - count;
  prepare_integers(from, format, lines, ks.begin, count, a.integers + at, a.pitch);
  for (size_t line = lines.begin; padding != 0 && line < lines.end; ++line, at += a.pitch)
    zero_bytes(Rvv{}, reinterpret_cast<uint8_t*>(a.integers + at + count), 1, padding);
}

}  // namespace mxkit::detail::rvv
