/// RVV back end: fp16 to and from fp32 lanes, by Zvfh where `-march` has it.
#pragma once

#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

/// fp16 magnitudes in fp32's fields. That is the value times 2^-112, subnormals included.
template <class Halves>
MXKIT_DETAIL_INLINE auto fp16_fields(Halves magnitudes, size_t vl) {
  return view<float>(mul_widening(magnitudes, 1 << 13, vl));
}

/// The fp32 bits of finite fp16 magnitudes, by integer steps alone. A subnormal is shifted up until
/// its leading bit is the exponent field's lowest.
template <class Halves>
MXKIT_DETAIL_INLINE auto fp16_words(Halves magnitudes, size_t vl) {
  using Lanes = Vec<uint16_t, lmul_of<Halves>>;
  constexpr uint16_t rebias = f32_bias - fp16_bias;
  // A zero loses all 15 places.
  auto binades = merge(Lanes::splat(rebias, vl), 15, equal(magnitudes, 0, vl), vl);
  for (uint16_t places = 8; places != 0; places /= 2) {
    const auto is_short = below(magnitudes, (2 << fp16_mantissa_bits) >> places, vl);
    magnitudes = __riscv_vsll_mu(is_short, magnitudes, magnitudes, places, vl);
    binades = __riscv_vsub_mu(is_short, binades, binades, places, vl);
  }
  const auto fields = mul_widening(magnitudes, 1 << (f32_mantissa_bits - fp16_mantissa_bits), vl);
  return add(fields, shift_left(zero_extend(binades, vl), f32_mantissa_bits, vl), vl);
}

#if defined(__riscv_zvfh) || defined(__riscv_zvfhmin)

template <class Halves>
MXKIT_DETAIL_INLINE auto widen_fp16(Halves halves, size_t vl) {
  if constexpr (lmul_of<Halves> == mf2) {
    return __riscv_vfwcvt_f(__riscv_vreinterpret_f16mf2(halves), vl);
  } else if constexpr (lmul_of<Halves> == m1) {
    return __riscv_vfwcvt_f(__riscv_vreinterpret_f16m1(halves), vl);
  } else if constexpr (lmul_of<Halves> == m2) {
    return __riscv_vfwcvt_f(__riscv_vreinterpret_f16m2(halves), vl);
  } else {
    return __riscv_vfwcvt_f(__riscv_vreinterpret_f16m4(halves), vl);
  }
}

template <int Half, class Words>
MXKIT_DETAIL_INLINE auto widen_fp16_half(Words words, size_t vl) {
  return widen_fp16(narrow(words, 16 * Half, vl), vl);
}

template <class Floats>
MXKIT_DETAIL_INLINE auto narrow_to_fp16(Floats values, size_t vl) {
  return Vec<uint16_t, lmul_of<Floats> - 1>::view(__riscv_vfncvt_f(values, vl));
}

#else

/// Any values. A NaN may lose its sign and its payload.
template <class Halves>
MXKIT_DETAIL_INLINE auto widen_fp16(Halves halves, size_t vl) {
  const auto magnitudes = bit_and(halves, half_magnitude, vl);
  const auto words = view<uint32_t>(fmul(fp16_fields(magnitudes, vl), 0x1p112F, vl));
  const auto special = above(magnitudes, infinity_bits<Fp16> - 1, vl);
  const auto lower = mul_widening(halves, 0x8000, vl);
  return __riscv_vfsgnj(view<float>(__riscv_vor_mu(special, words, words, f32_infinity, vl)),
                        view<float>(add_saturating(lower, lower, vl)), vl);
}

/// The finite values in the lower (0) or upper (1) halves of `words`.
template <int Half, class Words>
MXKIT_DETAIL_INLINE auto widen_fp16_half(Words words, size_t vl) {
  if constexpr (Half == 0) words = shift_left(words, 16, vl);
  const auto shifted = view<uint32_t>(__riscv_vsra(view<std::int32_t>(words), 3, vl));
  return fmul(view<float>(bit_and(shifted, 0x8FFF'E000U, vl)), 0x1p112F, vl);
}

/// Rounds to nearest even. Every NaN becomes the quiet one.
template <class Floats>
MXKIT_DETAIL_INLINE auto narrow_to_fp16(Floats values, size_t vl) {
  const auto words = bit_and(view<uint32_t>(values), f32_magnitude, vl);
  const auto normal = narrow_rounding<ties_even>(sub_saturating(words, 112U << 23, vl), 13, vl);
  // One ulp of 0.5 is fp16's subnormal step, so the sum does the rounding. Each of the two is the
  // larger in its own range.
  const auto small = view<float>(min(words, bits_of(0x1p-14F), vl));
  const auto subnormal = narrow(view<uint32_t>(fadd(small, 0.5F, vl)), 0, vl);
  const auto magnitudes = max(min(normal, 0x7C00, vl), subnormal, vl);
  const auto signs = bit_and(narrow(view<uint32_t>(values), 16, vl), 0x8000, vl);
  return merge(bit_or(magnitudes, signs, vl), 0x7E00, __riscv_vmfne(values, values, vl), vl);
}

#endif

}  // namespace mxkit::detail::rvv
