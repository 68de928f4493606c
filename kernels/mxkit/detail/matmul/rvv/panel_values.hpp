/// RVV back end: from a panel's rows of codes to vectors of floats, in registers. The decoders
/// are used as those of integers.hpp are.
#pragma once

#include "mxkit/detail/matmul/rvv/integers.hpp"
#include "mxkit/detail/rvv/decode.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// Ends a stage of work on four vectors. Compilers would otherwise take one vector through every
/// stage before the next, with a `vsetvli` and a stall for each.
template <class Vector>
MXKIT_DETAIL_INLINE void end_stage(Vector& v0, Vector& v1, Vector& v2, Vector& v3) {
  asm volatile("" : "+vr"(v0), "+vr"(v1), "+vr"(v2), "+vr"(v3));
}

/// Either kind of integers as the codes' values, or in the format's steps unless it `Restores`.
template <class Integers, bool Restores = true>
struct Converted {
  template <int W, class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe& recipe, size_t vl, Body body) {
    const float step = step_of_format(recipe.b_format);
    Integers::template with<W>(recipe, vl, [&](auto read_integers) {
      MXKIT_DETAIL_CALL body([&](auto& rows, auto use) {
        MXKIT_DETAIL_CALL read_integers(rows, [&](size_t k, auto... bytes) {
          const auto scale = [&](auto... floats) {
            end_stage(floats...);
            MXKIT_DETAIL_CALL use(k, (Restores ? fmul(floats, step, vl) : floats)...);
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
  template <int W, class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe& recipe, size_t vl, Body body) {
    const float* table = recipe.b_table->values;
    const float factor = 1 / (recipe.method.a_factor * recipe.method.unit);
    const auto read = [&](auto& rows, auto use) {
#pragma GCC unroll 1
      for (size_t k = 0; k < k_step; k += 4) {
        rows.template next_four<W>(vl, [&](auto... codes) {
          MXKIT_DETAIL_CALL use(k, fmul(look_up(table, codes, vl), factor, vl)...);
        });
      }
    };
    MXKIT_DETAIL_CALL body(read);
  }
};

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
