/// Zve32x back end: the arithmetic of rvv_products.hpp in integer lanes.
///
/// The value of a code has at most 7 significant bits, and is 0 or lies from 2^-17 to below 2^16.
#pragma once

#include "mxkit/detail/dequantize/rvv_spans.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// Each product must be normal or that of a zero code, and finite. A block of zeros has a tiny
/// scale.
template <class Words>
MXKIT_DETAIL_INLINE bool can_multiply(Words values, Words factors, size_t vl) {
  constexpr float least_factor = 0x1p-109F;
  constexpr float most_factor = 0x1p112F;
  // Doubling the bits drops the sign.
  const auto of_values = add(values, values, vl);
  const auto of_factors = add(factors, factors, vl);
  const auto is_large = above(max(of_values, of_factors, vl), 2 * bits_of(most_factor), vl);
  const auto is_small = below(of_factors, 2 * bits_of(least_factor), vl);
  const auto underflows = __riscv_vmandn(is_small, equal(of_values, 0, vl), vl);
  return !any(__riscv_vmor(is_large, underflows, vl), vl);
}

/// Adding two floats' bits multiplies their signs and powers of two, but takes the product of the
/// significands 1 + a and 1 + b to be 1 + a + b. The mantissa field then lacks ab if the product is
/// under 2, and else (1 - a)(1 - b) / 2. Whichever applies is the smaller, and 32 bits hold it
/// exactly. Under factors that are powers of two, nothing is lacking.
template <class Words>
MXKIT_DETAIL_INLINE Words multiply(Words values, Words factors, size_t vl) {
  constexpr int spare_bits = 32 - f32_mantissa_bits;
  const auto sums = add(values, factors, vl);
  auto products = sub(sums, bits_of(1.0F), vl);
  const auto b = shift_left(factors, spare_bits, vl);
  if (any(not_equal(b, 0, vl), vl)) {
    const auto a = shift_left(values, spare_bits, vl);
    const auto ab = mul_high(a, b, vl);
    const auto lacking = min(ab, shift_right(sub(sub(ab, a, vl), b, vl), 1, vl), vl);
    // A shift that rounds would set `vxrm` in this branch. Ties go up, and then down if that is
    // odd.
    const auto raised = add(lacking, 1U << (spare_bits - 1), vl);
    const auto is_tie = equal(shift_left(raised, f32_mantissa_bits, vl), 0, vl);
    products = add(products, shift_right(raised, spare_bits, vl), vl);
    products = __riscv_vand_mu(is_tie, products, products, ~1U, vl);
  }
  const auto is_zero = equal(add(values, values, vl), 0, vl);
  return __riscv_vand_mu(is_zero, products, sums, ~f32_magnitude, vl);
}

/// Finite fp32 as fp16. The exponent field is lowered to fp16's. For a subnormal result it stops at
/// 1, where it doubles as the hidden bit, and the shift grows instead.
template <class Words>
MXKIT_DETAIL_INLINE auto round_to_fp16(Words words, size_t vl) {
  constexpr uint16_t least_normal = f32_bias - fp16_bias + 1;
  constexpr uint16_t dropped_bits = f32_mantissa_bits - fp16_mantissa_bits;
  const auto upper = narrow(words, f32_mantissa_bits, vl);
  const auto exponents = min(bit_and(upper, 0xFF, vl), least_normal, vl);
  const auto shifts = min(sub_from(exponents, least_normal + dropped_bits, vl), 31, vl);
  const auto lowering = zero_extend(sub_saturating(exponents, 1, vl), vl);
  const auto aligned =
      __riscv_vnmsac(bit_and(words, f32_magnitude, vl), 1U << f32_mantissa_bits, lowering, vl);
  const auto magnitudes =
      min(narrow_rounding<ties_even>(aligned, shifts, vl), infinity_bits<Fp16>, vl);
  return __riscv_vor_mu(above(upper, 0xFF, vl), magnitudes, magnitudes, 0x8000, vl);
}

template <class Out, class Words>
MXKIT_DETAIL_INLINE void store_products(Out* to, Words products, size_t vl) {
  if constexpr (std::is_same_v<Out, Bf16>) {
    store(&to->bits, narrow_rounding<ties_even>(products, 16, vl), vl);
  } else if constexpr (std::is_same_v<Out, Fp16>) {
    store(&to->bits, round_to_fp16(products, vl), vl);
  } else {
    store(words_of(to), products, vl);
  }
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
