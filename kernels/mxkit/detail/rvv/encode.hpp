/// RVV back end: rounding to element codes, in 8- and 16-bit integer lanes.
///
/// Writing `vxrm` flushes some cores' pipelines, so all of a loop's shifts must round the same way.
/// GCC 14 takes `vxrm` to survive a call, so a function that rounds must not round again after
/// calling one that rounds another way.
#pragma once

#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

/// fp32 as bf16 whose lowest bit says whether anything was dropped. Every element format but int8
/// keeps at least two bits fewer, so rounding this again, in another loop, gives the same code as
/// rounding once.
template <class Words>
MXKIT_DETAIL_INLINE auto to_sticky_bf16(Words words, size_t vl) {
  return narrow_rounding<to_odd>(words, 16, vl);
}

/// Saturates magnitudes, if they can overflow, and gives them the signs of the 16-bit `values`.
template <Format F, bool Saturate, class Codes, class Values>
MXKIT_DETAIL_INLINE Codes finish_codes(Codes magnitudes, Values values, size_t vl) {
  constexpr FormatSpec spec = spec_of(F);
  if constexpr (spec.is_integer) {
    if constexpr (Saturate) magnitudes = min(magnitudes, spec.largest_code, vl);
    return __riscv_vrsub_mu(above(values, half_magnitude, vl), magnitudes, magnitudes, 0, vl);
  } else {
    auto negative = narrow(values, 15, vl);
    if constexpr (Saturate) magnitudes = min(magnitudes, spec.largest_code, vl);
    if constexpr (!spec.has_negative_zero()) negative = min(negative, magnitudes, vl);
    return mul_add(magnitudes, spec.sign_bit(), negative, vl);
  }
}

/// The lowest `normal_exponent` at which every bf16 subnormal is under half of the smallest code.
template <Format F>
inline constexpr int lowest_normal_exponent = spec_of(F).mantissa_bits + 2;

/// What stands for the lower halves of values that are bf16.
struct NoLowerHalves {};

/// The codes of finite bf16 `values` under a power-of-two scale, without their signs and not yet
/// saturated. `normal_exponent` is the bf16 exponent field that the scale maps to the format's
/// smallest normal number, and is at least `lowest_normal_exponent`. With `lower`, the two are the
/// halves of fp32 values.
///
/// Lowering the exponent field to the format's own leaves a fixed-point number whose upper bits are
/// the code. For a subnormal result the field stops at 1, where it doubles as the hidden bit, and
/// the shift grows instead.
template <Format F, Round M, bool HaveSigns, class Values, class Bytes, class Lower = NoLowerHalves>
MXKIT_DETAIL_INLINE Bytes round_bf16(Values values, Bytes normal_exponent, size_t vl,
                                     Lower lower = {}) {
  constexpr bool is_fp32 = !std::is_same_v<Lower, NoLowerHalves>;
  constexpr int dropped_bits = (is_fp32 ? 8 : 7) - spec_of(F).mantissa_bits;
  const auto binades_short = sub_saturating(normal_exponent, narrow(values, 7, vl), vl);
  const auto lowering = sub_saturating(sub_saturating(normal_exponent, 1, vl), binades_short, vl);
  // A narrowing shift reads four bits of its count, so saturating at 0xFF caps it at 15.
  const auto shift = add_saturating(binades_short, 0xF0 + dropped_bits, vl);
  const auto fields = HaveSigns && !is_fp32 ? bit_and(values, half_magnitude, vl) : values;
  auto aligned =
      view<uint16_t>(mul_add_widening(view<std::int16_t>(fields), std::int8_t{-128}, lowering, vl));
  // Doubling drops the sign, and makes room for a bit that says whether the lower half has any.
  if constexpr (is_fp32) aligned = mul_add(min(lower, 1, vl), 2, aligned, vl);
  if constexpr (M == Round::floor) {
    const auto unit = shift_left(shift_right(values, 15, vl), zero_extend(shift, vl), vl);
    aligned = add(aligned, sub_saturating(unit, 1, vl), vl);
  }
  constexpr unsigned mode = M == Round::rint ? ties_even : M == Round::away ? ties_up : truncate;
  return narrow_rounding<mode>(aligned, shift, vl);
}

/// `round_bf16`'s codes with their signs, saturated if need be.
template <Format F, Round M, bool Saturate, class Values, class Bytes, class Lower = NoLowerHalves>
MXKIT_DETAIL_INLINE Bytes encode_bf16(Values values, Bytes normal_exponent, size_t vl,
                                      Lower lower = {}) {
  return finish_codes<F, Saturate>(round_bf16<F, M, true>(values, normal_exponent, vl, lower),
                                   values, vl);
}

/// `encode_bf16` for the bits of fp32 values.
template <Format F, Round M, bool Saturate, class Words, class Bytes>
MXKIT_DETAIL_INLINE Bytes encode_fp32(Words words, Bytes normal_exponent, size_t vl) {
  return encode_bf16<F, M, Saturate>(narrow(words, 16, vl), normal_exponent, vl,
                                     narrow(words, 0, vl));
}

/// The `normal_exponent` of values under no scale, for lanes of width `W`.
template <Format F, int W>
MXKIT_DETAIL_INLINE auto unscaled(size_t vl) {
  return U8<W>::splat(f32_bias + 1 - spec_of(F).bias, vl);
}

/// `round_bf16` for magnitudes under no scale. An Inf or a NaN lies beyond the largest code.
template <Format F, class Values, class Lower = NoLowerHalves>
MXKIT_DETAIL_INLINE auto round_unscaled(Values magnitudes, size_t vl, Lower lower = {}) {
  return round_bf16<F, Round::rint, false>(magnitudes, unscaled<F, lmul_of<Values>>(vl), vl, lower);
}

/// Signed 16-bit `steps` clamped to the codes of int8, from -127 to 127.
template <class Steps>
MXKIT_DETAIL_INLINE auto clamp_to_int8(Steps steps, size_t vl) {
  return view<uint8_t>(max_signed(__riscv_vnclip(steps, 0, ties_even, vl), std::int8_t{-127}, vl));
}

/// The codes of any fp32 `values`.
template <Format F, Round M = Round::rint, class Floats>
MXKIT_DETAIL_INLINE auto cast(Floats values, size_t vl) {
  if constexpr (spec_of(F).is_integer) {
    // The conversion saturates, and takes a NaN to the largest integer.
    constexpr float steps_in_one = power_of_two(spec_of(F).mantissa_bits);
    return clamp_to_int8(__riscv_vfncvt_x(fmul(values, steps_in_one, vl), vl), vl);
  } else {
    const auto codes =
        encode_fp32<F, M, true>(view<uint32_t>(values), unscaled<F, lmul_of<Floats> - 1>(vl), vl);
    return merge(codes, spec_of(F).nan_code, __riscv_vmfne(values, values, vl), vl);
  }
}

}  // namespace mxkit::detail::rvv
