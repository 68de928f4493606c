/// RVV back end: from 4-bit or int8 codes to signed bytes, for B and then for A. It needs no vector
/// floats.
///
/// A decoder of B has `with<W>(recipe, vl, body)`, which calls `body(read)`. `read(rows, use)`
/// takes the next `k_step` of k, and calls `use(k, four vectors)` for every fourth.
#pragma once

#include "mxkit/detail/matmul/recipe.hpp"
#include "mxkit/detail/matmul/steps.hpp"
#include "mxkit/detail/rvv/bytes.hpp"
#include "mxkit/detail/rvv/groups.hpp"
#include "mxkit/detail/rvv/panel_rows.hpp"

namespace mxkit::detail::rvv {

/// Whether 4-bit codes are looked up in a register at this width. That needs Zvl128b.
template <int W>
inline constexpr bool looks_up_nibbles =
    W == m2 ? shortest_vlen >= 128 && !gathers_slowly_at(shortest_vlen)
            : !gathers_slowly_at(vlen_for(W));

/// It is the whole table only at a width that `looks_up_nibbles`.
template <int W>
MXKIT_DETAIL_INLINE auto load_nibble_table(Format format) {
  return I8<W>::load(nibble_steps(format), looks_up_nibbles<W> ? 16 : 1);
}

/// 4-bit codes in their format's steps, without a table.
///
/// An e1m2 magnitude m is m steps. An e2m1 one is 0, 1, 2, 3, 4, 6, 8 or 12, which is the larger of
/// m and 63 * m * m / 256, rounded down.
template <class Bytes>
MXKIT_DETAIL_INLINE auto computed_steps(Format format, Bytes codes, size_t vl) {
  const uint8_t curve = format == Format::e2m1 ? 63 : 0;
  const auto magnitudes = bit_and(codes, 7, vl);
  const auto steps = max(magnitudes, mul_high(mul(magnitudes, magnitudes, vl), curve, vl), vl);
  const auto negative = above(codes, 7, vl);
  return view<std::int8_t>(__riscv_vrsub_mu(negative, steps, steps, 0, vl));
}

/// Rows of `vl` bytes without gaps, for the even k of a step and for the odd ones.
struct DecodedStep {
  std::int8_t* even;
  std::int8_t* odd;
};

/// Decodes the next step into the recipe's `nibble_room`. Its rows lie end to end in long vectors,
/// which take far fewer instructions. At m2 the sums leave no registers for the longest.
template <int W, class Rows>
MXKIT_DETAIL_INLINE DecodedStep decode_nibble_step(Format format, uint8_t* room, Rows& rows,
                                                   size_t vl) {
  using Long = U8<W == m2 ? m4 : W + 3>;
  const size_t count = k_step / 2 * vl;
  auto* const even = reinterpret_cast<std::int8_t*>(room);
  auto* const odd = even + (nibble_room_bytes / 2);
  const uint8_t* codes = end_to_end<W>(rows, k_step / 2, vl, room);
  const auto decode = [&](size_t first, size_t lanes) MXKIT_DETAIL_INLINED {
    const auto bytes = Long::load(codes + first, lanes);
    store(even + first, computed_steps(format, bit_and(bytes, 15, lanes), lanes), lanes);
    store(odd + first, computed_steps(format, shift_right(bytes, 4, lanes), lanes), lanes);
  };
  if constexpr (W == m2) {
    for_each_step(count, Long::lanes(), decode);
  } else {
    decode(0, count);
  }
  return {even, odd};
}

/// Calls `visit(k)` for each `Stride`th k below `Length`, unrolled.
template <size_t Stride, size_t Length = k_step, class Visit>
MXKIT_DETAIL_INLINE void through_step(Visit visit) {
  if constexpr (Length != Stride) through_step<Stride, Length - Stride>(visit);
  MXKIT_DETAIL_CALL visit(Length - Stride);
}

/// 4-bit codes as signed bytes, in the format's steps.
struct NibbleIntegers {
  template <int W, class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe& recipe, size_t vl, Body body) {
    MXKIT_DETAIL_CALL body([&, format = recipe.b_format](auto& rows, auto use) {
      if constexpr (looks_up_nibbles<W>) {
        look_up<W>(format, rows, vl, use);
      } else {
        compute<W>(format, recipe.nibble_room, rows, vl, use);
      }
    });
  }

 private:
  template <int W, class Rows, class Use>
  MXKIT_DETAIL_INLINE static void look_up(Format format, Rows& rows, size_t vl, Use use) {
    const auto split = [&](size_t k, auto one, auto other) {
      const auto gather_each = [&](auto... codes) {
        // Were it captured, GCC 14 would reload only the first `vl` of a fractional table's lanes.
        const auto table = load_nibble_table<W>(format);
        MXKIT_DETAIL_CALL use(k, gather(table, codes, vl)...);
      };
      MXKIT_DETAIL_CALL gather_each(bit_and(one, 15, vl), shift_right(one, 4, vl),
                                    bit_and(other, 15, vl), shift_right(other, 4, vl));
    };
    through_step<8>([&](size_t k) {
      rows.template next_four<W>(vl, [&](auto first, auto second, auto third, auto fourth) {
        MXKIT_DETAIL_CALL split(k, first, second);
        MXKIT_DETAIL_CALL split(k + 4, third, fourth);
      });
    });
  }

  template <int W, class Rows, class Use>
  MXKIT_DETAIL_INLINE static void compute(Format format, uint8_t* room, Rows& rows, size_t vl,
                                          Use use) {
    const DecodedStep step = decode_nibble_step<W>(format, room, rows, vl);
    through_step<4>([&](size_t k) {
      const size_t at = k / 2 * vl;
      MXKIT_DETAIL_CALL use(k, I8<W>::load(step.even + at, vl), I8<W>::load(step.odd + at, vl),
                            I8<W>::load(step.even + at + vl, vl),
                            I8<W>::load(step.odd + at + vl, vl));
    });
  }
};

/// Signed bytes as they are: int8 codes.
struct ByteIntegers {
  template <int W, class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe&, size_t vl, Body body) {
    const auto read = [&](auto& rows, auto use) {
      through_step<4>([&](size_t k) {
        rows.template next_four<W>(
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

/// A gather costs by the square of VLEN, so only short vectors look the codes up.
MXKIT_DETAIL_LOOP inline void prepare_nibbles(const StoredCodes& from, Format format, Range lines,
                                              size_t k, size_t count, std::int8_t* to,
                                              size_t pitch) {
  const auto prepare = [&](auto steps_of) {
    for_each_code_vector<m8>(from, lines, k, count, pitch,
                             [&](auto codes, size_t offset, size_t vl) {
                               MXKIT_DETAIL_CALL store(to + offset, steps_of(codes, vl), vl);
                             });
  };
  if (!looks_up_nibbles<m2> || width_at(vlen()) != m2)
    MXKIT_DETAIL_CALL return prepare(
        [&](auto codes, size_t vl) { return computed_steps(format, codes, vl); });
  const auto table = load_nibble_table<m2>(format);
  MXKIT_DETAIL_CALL prepare([&](auto codes, size_t) {
    MXKIT_DETAIL_CALL return from_registers<std::int8_t, m4>([&](auto index) {
      return gather(table, ByteRow::register_at<index>(codes), ByteRow::lanes());
    });
  });
}

/// int8 codes are their own steps.
inline void prepare_bytes(const StoredCodes& from, Range lines, size_t k, size_t count,
                          std::int8_t* to, size_t pitch) {
  const size_t step = from.nontail ? from.stride : 1;
  const size_t line_step = from.nontail ? 1 : from.stride;
  const auto* codes = reinterpret_cast<const std::int8_t*>(from.codes) + (k * step);
  for_each_step(count, I8<m8>::lanes(), [&](size_t first, size_t vl) {
    const std::int8_t* source = codes + (first * step) + (lines.begin * line_step);
    std::int8_t* target = to + first;
    for (size_t left = lines.size(); left != 0; --left, source += line_step, target += pitch)
      store(target, load<I8<m8>>(source, step, vl), vl);
  });
}

/// With zeros beyond a line's end.
MXKIT_DETAIL_INLINE void prepare_padded_integers(const StoredCodes& from, Format format,
                                                 Range lines, Range ks, const Prepared& a,
                                                 size_t at) {
  const size_t count = lesser(ks.end, from.k) - ks.begin;
  const size_t padding = ks.size() - count;
  if (from.nibbles) {
    prepare_nibbles(from, format, lines, ks.begin, count, a.integers + at, a.pitch);
  } else {
    prepare_bytes(from, lines, ks.begin, count, a.integers + at, a.pitch);
  }
  for (size_t line = lines.begin; padding != 0 && line < lines.end; ++line, at += a.pitch)
    zero_bytes(Rvv{}, reinterpret_cast<uint8_t*>(a.integers + at + count), 1, padding);
}

}  // namespace mxkit::detail::rvv
