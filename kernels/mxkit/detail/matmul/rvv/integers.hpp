/// RVV back end: from 4-bit or int8 codes to signed bytes, for B and then for A. It needs no vector
/// floats.
///
/// A decoder of B has `with(recipe, vl, body)`, which calls `body(read)`. `read(rows, use)` takes
/// the next `k_step` of k, and calls `use(k, four vectors)` for every fourth.
#pragma once

#include "mxkit/detail/matmul/recipe.hpp"
#include "mxkit/detail/rvv/bytes.hpp"
#include "mxkit/detail/rvv/panel_rows.hpp"

namespace mxkit::detail::rvv {

/// The smallest positive value.
constexpr float step_of_format(Format format) {
  const FormatSpec& spec = spec_of(format);
  return float_of(static_cast<uint32_t>(f32_bias + 1 - spec.bias - spec.mantissa_bits)
                  << f32_mantissa_bits);
}

/// A 4-bit format's values in its steps.
struct NibbleTable {
  std::int8_t steps[16];
};
template <Format F>
inline constexpr NibbleTable nibble_table = [] {
  NibbleTable table{};
  for (unsigned code = 0; code < 16; ++code)
    table.steps[code] = static_cast<std::int8_t>(decode(F, code) / step_of_format(F));
  return table;
}();

using IntegerRow = Vec<std::int8_t, m1>;

/// Without Zvl128b, the table is read from memory, which is much slower.
inline constexpr bool table_fits_register = __riscv_v_min_vlen >= 128;

constexpr const std::int8_t* nibble_steps(Format format) {
  return (format == Format::e2m1 ? nibble_table<Format::e2m1> : nibble_table<Format::e1m2>).steps;
}

/// Calls `body(steps_of)`, where `steps_of(codes, vl)` looks up a register of 4-bit codes.
template <class Body>
MXKIT_DETAIL_INLINE void with_nibble_table(Format format, Body body) {
  const std::int8_t* steps = nibble_steps(format);
  if constexpr (table_fits_register) {
    const auto table = IntegerRow::load(steps, 16);
    MXKIT_DETAIL_CALL body([&](auto codes, size_t vl) { return gather(table, codes, vl); });
  } else {
    MXKIT_DETAIL_CALL body(
        [&](auto codes, size_t vl) { return __riscv_vluxei8(steps, codes, vl); });
  }
}

/// Calls `visit(k)` for each `Stride`th k below `Length`, unrolled.
template <size_t Stride, size_t Length = k_step, class Visit>
MXKIT_DETAIL_INLINE void through_step(Visit visit) {
  if constexpr (Length != Stride) through_step<Stride, Length - Stride>(visit);
  MXKIT_DETAIL_CALL visit(Length - Stride);
}

/// 4-bit codes as signed bytes, in the format's steps.
struct NibbleIntegers {
  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe& recipe, size_t vl, Body body) {
    with_nibble_table(recipe.b_format, [&](auto steps_of) {
      const auto read = [&](auto& rows, auto use) {
        through_step<8>([&](size_t k) {
          rows.next_four(vl, [&](auto first, auto second, auto third, auto fourth) {
            const auto look_up = [&](size_t at, auto... codes) {
              MXKIT_DETAIL_CALL use(at, steps_of(codes, vl)...);
            };
            const auto split = [&](size_t at, auto one, auto other) {
              MXKIT_DETAIL_CALL look_up(at, bit_and(one, 15, vl), shift_right(one, 4, vl),
                                        bit_and(other, 15, vl), shift_right(other, 4, vl));
            };
            MXKIT_DETAIL_CALL split(k, first, second);
            MXKIT_DETAIL_CALL split(k + 4, third, fourth);
          });
        });
      };
      MXKIT_DETAIL_CALL body(read);
    });
  }
};

/// Signed bytes as they are: int8 codes.
struct ByteIntegers {
  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe&, size_t vl, Body body) {
    const auto read = [&](auto& rows, auto use) {
      through_step<4>([&](size_t k) {
        rows.next_four(
            vl, [&](auto... bytes) { MXKIT_DETAIL_CALL use(k, view<std::int8_t>(bytes)...); });
      });
    };
    MXKIT_DETAIL_CALL body(read);
  }
};

/// Calls `use(codes, offset, vl)` on pieces of the lines from an even `k` on, with a code to a
/// lane. `offset` is where the piece goes in rows that are `pitch` apart.
template <int W, class Use>
MXKIT_DETAIL_INLINE void for_each_code_vector(const StoredCodes from, Range lines, size_t k,
                                              size_t count, size_t pitch, Use use) {
  for_each_step(count, step_of<W>(), [&](size_t first, size_t vl) {
    const auto down_lines = [&](auto load_line) {
      for (size_t line = lines.begin, offset = first; line < lines.end; ++line, offset += pitch)
        MXKIT_DETAIL_CALL use(load_line(line), offset, vl);
    };
    const uint8_t* row = from.codes + from.bytes(k + first);
    if (from.nontail) {
      const uint8_t* column = from.codes + ((k + first) * from.stride);
      MXKIT_DETAIL_CALL down_lines([&](size_t line) {
        const auto bytes = U8<W>::load(column + from.bytes(line), from.stride, vl);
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
