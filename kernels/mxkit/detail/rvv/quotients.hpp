/// RVV back end: the codes of values divided by a float scale. Multiplying by the reciprocal alone
/// would change some of them.
#pragma once

#include "mxkit/detail/rvv/values.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// For any values and any scale.
template <Format F, class In>
[[gnu::noinline]] void cast_by_dividing(const In* values, size_t count, float scale,
                                        uint8_t* codes) {
  for_each_step(count, step_of<m4>(), [&](size_t first, size_t vl) {
    store(codes + first, cast<F>(fdiv(load_values<m4>(values + first, 1, vl), scale, vl), vl), vl);
  });
}

/// The scales that `encode_quotients` serves.
inline constexpr float lowest_moderate = 0x1p-64F;
inline constexpr float highest_moderate = 0x1p64F;
constexpr bool is_moderate(float scale) {
  return scale >= lowest_moderate && scale <= highest_moderate;
}

template <Format F>
inline constexpr float smallest_value = decode(F, 1);

/// A divisor s, as `quotients` needs it.
struct Divisor {
  float negated;     ///< -s.
  float reciprocal;  ///< 1 / s, rounded.
};
constexpr Divisor divisor_of(float value) { return {-value, 1 / value}; }

/// With r = 1 / s and q = x r, both rounded, q + r (x - q s) in two fused steps is the rounded
/// quotient, unless a step leaves the normal range (Brisebarre, Muller and Raina, 2004). Where x is
/// at least 2^-82, x - q s is a multiple of 2^-130, and is exact. If q overflows, the result is a
/// NaN.
template <class Floats>
MXKIT_DETAIL_INLINE Floats quotients(Floats dividends, Divisor divisor, size_t vl) {
  const auto rough = fmul(dividends, divisor.reciprocal, vl);
  return fmul_add(rough, divisor.reciprocal, fmul_add(dividends, divisor.negated, rough, vl), vl);
}

/// The codes of magnitudes that count steps of `smallest_value`, not yet saturated.
///
/// A subnormal code is the nearest whole number. A normal one is the float's upper bits under
/// another bias, and is never more than that whole number.
template <Format F, class Floats>
MXKIT_DETAIL_INLINE auto round_steps(Floats steps, size_t vl) {
  constexpr int kept = spec_of(F).mantissa_bits;
  auto codes = __riscv_vfncvt_xu(steps, vl);
  if constexpr (!spec_of(F).is_integer) {
    const auto upper =
        narrow_rounding<ties_even>(view<uint32_t>(steps), f32_mantissa_bits - kept, vl);
    const auto normal = sub_saturating(upper, (f32_bias + kept - 1) << kept, vl);
    codes = min(codes, max(normal, 1 << kept, vl), vl);
  }
  return narrow_rounding<ties_even>(codes, 0, vl);
}

/// The codes of finite values of type `In`, from their `bits`. The divisor is a moderate scale
/// times `smallest_value`, and so at least 2^-81.
///
/// A quotient that gets a code other than 0 is at least 1/2, so nothing underflows. A smaller one
/// is off by less than 2^-68. One that overflows saturates as it should, but not in int8.
template <Format F, class In, class Bits>
MXKIT_DETAIL_INLINE auto encode_quotients(Bits bits, Divisor divisor, size_t vl) {
  if constexpr (spec_of(F).is_integer && !std::is_same_v<In, Fp16>) {
    return clamp_to_int8(__riscv_vfncvt_x(quotients(to_values<In>(bits, vl), divisor, vl), vl), vl);
  } else {
    const auto signs = to_halves<In, 0xFFFF>(bits, vl);
    const auto steps = quotients(to_magnitudes<In>(bits, vl), divisor, vl);
    return finish_codes<F, true>(round_steps<F>(steps, vl), signs, vl);
  }
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
