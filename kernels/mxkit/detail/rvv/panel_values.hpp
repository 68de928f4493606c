/// RVV back end: from a panel's rows of codes to vectors of values, in registers.
///
/// A decoder's `with(recipe, vl, body)` calls `body(read)`. `read(rows, use)` takes the next
/// `k_step` of k, and calls `use(k, four vectors)` for every fourth.
#pragma once

#include "mxkit/detail/matmul_work.hpp"
#include "mxkit/detail/rvv/decode.hpp"
#include "mxkit/detail/rvv/panel_rows.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

constexpr bool is_nibble(Format format) { return spec_of(format).packed(); }
constexpr bool is_int8(Format format) { return spec_of(format).is_integer; }
/// Whether each value is a signed byte times the format's `step_of_format`.
constexpr bool is_small_integer(Format format) { return is_nibble(format) || is_int8(format); }
constexpr bool is_minifloat(Format format) { return !is_small_integer(format); }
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

/// Ends a stage of work on four vectors. Compilers would otherwise take one vector through every
/// stage before the next, with a `vsetvli` and a stall for each.
template <class Vector>
MXKIT_DETAIL_INLINE void end_stage(Vector& v0, Vector& v1, Vector& v2, Vector& v3) {
  asm volatile("" : "+vr"(v0), "+vr"(v1), "+vr"(v2), "+vr"(v3));
}

/// 4-bit codes as signed bytes, in the format's steps.
struct NibbleIntegers {
  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const ProductRecipe& recipe, size_t vl, Body body) {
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
  MXKIT_DETAIL_INLINE static void with(const ProductRecipe&, size_t vl, Body body) {
    const auto read = [&](auto& rows, auto use) {
      through_step<4>([&](size_t k) {
        rows.next_four(
            vl, [&](auto... bytes) { MXKIT_DETAIL_CALL use(k, view<std::int8_t>(bytes)...); });
      });
    };
    MXKIT_DETAIL_CALL body(read);
  }
};

/// Either kind of integers as the codes' values.
template <class Integers>
struct Converted {
  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const ProductRecipe& recipe, size_t vl, Body body) {
    const float step = step_of_format(recipe.b_format);
    Integers::with(recipe, vl, [&](auto read_integers) {
      MXKIT_DETAIL_CALL body([&](auto& rows, auto use) {
        MXKIT_DETAIL_CALL read_integers(rows, [&](size_t k, auto... bytes) {
          const auto scale = [&](auto... floats) {
            end_stage(floats...);
            MXKIT_DETAIL_CALL use(k, fmul(floats, step, vl)...);
          };
          const auto convert = [&](auto... halves) {
            end_stage(halves...);
            MXKIT_DETAIL_CALL scale(__riscv_vfwcvt_f(halves, vl)...);
          };
          MXKIT_DETAIL_CALL convert(__riscv_vwcvt_x(bytes, vl)...);
        });
      });
    });
  }
};

/// How a code with its sign on top gets to fp32's fields: it is sign-extended and shifted by two
/// multiplications, and masked. Times `factor`, that is its value.
struct Fields {
  static constexpr uint8_t first_shift = 1 << 7;
  uint16_t second_shift;
  uint32_t mask;
  float factor;

  constexpr explicit Fields(const FormatSpec& spec)
      : second_shift(static_cast<uint16_t>(1 << (8 + spec.bits - spec.mantissa_bits))),
        mask(~f32_magnitude | (uint32_t{0x7F} * first_shift * second_shift)),
        factor(power_of_two(f32_bias - spec.bias)) {}
};

/// Any byte code by its table, at the size that the method expects. It is slow, but right for an
/// Inf or a NaN.
struct LookedUp {
  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const ProductRecipe& recipe, size_t vl, Body body) {
    const float* table = recipe.b_table->values;
    const float factor = 1 / (recipe.method.a_factor * recipe.method.unit);
    const auto read = [&](auto& rows, auto use) {
#pragma clang loop unroll(disable)
      for (size_t k = 0; k < k_step; k += 4) {
        rows.next_four(vl, [&](auto... codes) {
          MXKIT_DETAIL_CALL use(k, fmul(look_up(table, codes, vl), factor, vl)...);
        });
      }
    };
    MXKIT_DETAIL_CALL body(read);
  }
};

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
