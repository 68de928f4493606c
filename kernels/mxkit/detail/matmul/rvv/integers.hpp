/// RVV back end: from 4-bit or int8 codes to signed bytes, for B and then for A. It needs no vector
/// floats.
///
/// A decoder of B has `with<W>(recipe, vl, body)`, which calls `body(read)`. `read(rows, use)`
/// takes the next `k_step` of k, and calls `use(k, four vectors)` for every fourth.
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

constexpr const std::int8_t* nibble_steps(Format format) {
  return (format == Format::e2m1 ? nibble_table<Format::e2m1> : nibble_table<Format::e1m2>).steps;
}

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

/// Ends a stage of work on four vectors. Compilers would otherwise take one vector through every
/// stage before the next, with a `vsetvli` and a stall for each.
template <class Vector>
MXKIT_DETAIL_INLINE void end_stage(Vector& v0, Vector& v1, Vector& v2, Vector& v3) {
  asm volatile("" : "+vr"(v0), "+vr"(v1), "+vr"(v2), "+vr"(v3));
}

/// 4-bit codes in their format's steps, without a table. An e1m2 magnitude m is m steps. An e2m1
/// one is 0, 1, 2, 3, 4, 6, 8 or 12, which is the larger of m and 63 * m * m / 256, rounded down.
class NibbleArithmetic {
 public:
  explicit NibbleArithmetic(Format format) : curve_(format == Format::e2m1 ? 63 : 0) {}

  /// Calls `use(the steps of each vector of codes)`. Four vectors go through each stage together.
  template <class Use, class... Codes>
  MXKIT_DETAIL_INLINE void operator()(size_t vl, Use use, Codes... codes) const {
    const auto together = [](auto&... each) {
      if constexpr (sizeof...(each) == 4) end_stage(each...);
    };
    const auto with_signs = [&](auto... steps) {
      MXKIT_DETAIL_CALL together(steps...);
      MXKIT_DETAIL_CALL use(
          view<std::int8_t>(__riscv_vrsub_mu(above(codes, 7, vl), steps, steps, 0, vl))...);
    };
    const auto of_magnitudes = [&](auto... magnitudes) {
      const auto choose = [&](auto... curved) {
        MXKIT_DETAIL_CALL together(curved...);
        MXKIT_DETAIL_CALL with_signs(max(magnitudes, curved, vl)...);
      };
      const auto bend = [&](auto... squares) {
        MXKIT_DETAIL_CALL together(squares...);
        MXKIT_DETAIL_CALL choose(mul_high(squares, curve_, vl)...);
      };
      MXKIT_DETAIL_CALL together(magnitudes...);
      MXKIT_DETAIL_CALL bend(mul(magnitudes, magnitudes, vl)...);
    };
    MXKIT_DETAIL_CALL together(codes...);
    MXKIT_DETAIL_CALL of_magnitudes(bit_and(codes, 7, vl)...);
  }

 private:
  uint8_t curve_;
};

/// Calls `body(decode)`, for a `decode` that is called as `NibbleArithmetic` is.
template <int W, class Body>
MXKIT_DETAIL_INLINE void with_nibble_decoder(Format format, Body body) {
  if constexpr (looks_up_nibbles<W>) {
    const auto table = load_nibble_table<W>(format);
    MXKIT_DETAIL_CALL body([&](size_t vl, auto use, auto... codes) {
      MXKIT_DETAIL_CALL use(gather(table, codes, vl)...);
    });
  } else {
    MXKIT_DETAIL_CALL body(NibbleArithmetic(format));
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
  template <int W, class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe& recipe, size_t vl, Body body) {
    with_nibble_decoder<W>(recipe.b_format, [&](auto decode) {
      const auto read = [&](auto& rows, auto use) {
        through_step<8>([&](size_t k) {
          rows.template next_four<W>(vl, [&](auto first, auto second, auto third, auto fourth) {
            const auto split = [&](size_t at, auto one, auto other) {
              MXKIT_DETAIL_CALL decode(
                  vl, [&](auto... steps) { MXKIT_DETAIL_CALL use(at, steps...); },
                  bit_and(one, 15, vl), shift_right(one, 4, vl), bit_and(other, 15, vl),
                  shift_right(other, 4, vl));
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
inline void prepare_integers(const StoredCodes& from, Format format, Range lines, size_t k,
                             size_t count, std::int8_t* to, size_t pitch) {
  const bool nibbles = from.nibbles;
  const bool looks_up = looks_up_nibbles<m2> && width_at(vlen()) == m2;
  const auto table = load_nibble_table<m2>(format);
  for_each_code_vector<m8>(from, lines, k, count, pitch, [&](auto codes, size_t offset, size_t vl) {
    const auto write = [&](auto steps) { store(to + offset, steps, vl); };
    const auto look_up_quarters = [&]<size_t... Quarter>() {
      return __riscv_vcreate_v_i8m1_i8m4(
          gather(table, ByteRow::register_at<Quarter>(codes), ByteRow::lanes())...);
    };
    if (!nibbles) {
      MXKIT_DETAIL_CALL write(view<std::int8_t>(codes));
    } else if (looks_up) {
      MXKIT_DETAIL_CALL write(look_up_quarters.template operator()<0, 1, 2, 3>());
    } else {
      NibbleArithmetic{format}(vl, write, codes);
    }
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
