/// RVV back end: ways to turn an MX block's values into codes.
///
/// An encoder derives one byte, its key, from each block's scale; `encode` then takes one key a
/// lane. The fast encoders serve the scales from `lowest_scale` to 254, and blocks of zeros.
#pragma once

#include "mxkit/detail/mx_recipe.hpp"
#include "mxkit/detail/rvv/values.hpp"

namespace mxkit::detail::rvv {

/// False where the rule already keeps every element within the format's range.
template <class Recipe>
inline constexpr bool can_overflow =
    Recipe::spec.emax() == 0 ||
    !(Recipe::rule == Rule::cublas || Recipe::rule == Rule::rceil || Recipe::rule == Rule::ceil);

/// `exponents << 23`, as floats.
template <class Bytes>
MXKIT_DETAIL_INLINE auto powers_of_two(Bytes exponents, size_t vl) {
  const auto halves = mul_widening(exponents, 128, vl);
  return view<float>(mul_widening(add(halves, halves, vl), 0x8000, vl));
}

/// bf16 and fp32: the scale is a subtraction from the exponent field.
template <class Recipe>
struct ExponentEncoder {
  static constexpr int width = sizeof(typename Recipe::Input) == 2 ? m8 : m4;
  static constexpr uint8_t lowest_scale =
      lowest_normal_exponent<Recipe::format> + Recipe::spec.bias - 1;

  template <class Bytes>
  MXKIT_DETAIL_INLINE static Bytes keys(Bytes scales, size_t vl) {
    return sub(max(scales, lowest_scale, vl), Recipe::spec.bias - 1, vl);
  }

  template <int W, class Bytes>
  MXKIT_DETAIL_INLINE static Bytes encode(const Recipe&, const typename Recipe::Input* values,
                                          Bytes keys, size_t vl) {
    return encode_bf16<Recipe::format, Recipe::round, can_overflow<Recipe>>(
        load_halves<W>(values, vl), keys, vl);
  }
};

/// fp16, whose subnormals are common in real tensors. One multiplication lines the format's
/// subnormal range up with fp32's, so that the code is the upper bits of the product. The product
/// is inexact only far below the smallest code.
template <class Recipe>
struct Fp16Encoder {
  static constexpr int width = m4;
  static constexpr uint8_t lowest_scale = 64;

  template <class Bytes>
  MXKIT_DETAIL_INLINE static Bytes keys(Bytes scales, size_t vl) {
    return sub_from(max(scales, lowest_scale, vl), 127 + 112 + Recipe::spec.bias, vl);
  }

  template <int W, class Bytes>
  MXKIT_DETAIL_INLINE static Bytes encode(const Recipe&, const Fp16* values, Bytes keys,
                                          size_t vl) {
    constexpr unsigned mode = Recipe::round == Round::rint ? ties_even : ties_up;
    const auto halves = load_halves<W>(values, vl);
    const auto aligned =
        fmul(fp16_fields(bit_and(halves, 0x7FFF, vl), vl), powers_of_two(keys, vl), vl);
    const auto codes =
        narrow_rounding<mode>(view<uint32_t>(aligned), 23 - Recipe::spec.mantissa_bits, vl);
    return finish_codes<Recipe::format, can_overflow<Recipe>>(narrow(codes, 0, vl), halves, vl);
  }
};

/// Any input under any scale, through fp32 and the conversion policy.
template <class Recipe>
struct GeneralEncoder {
  static constexpr int width = m2;
  static constexpr uint8_t lowest_scale = 0;

  template <class Bytes>
  MXKIT_DETAIL_INLINE static Bytes keys(Bytes scales, size_t) {
    return scales;
  }

  template <int W>
  MXKIT_DETAIL_INLINE static vuint8m1_t encode(const Recipe& recipe,
                                               const typename Recipe::Input* from,
                                               vuint8m1_t scales, size_t vl) {
    const auto values = load_values<W>(from, 1, vl);
    // The factor for scale 254 is subnormal, and has no exponent field to shift into place.
    const auto factors =
        max(view<uint32_t>(powers_of_two(sub_from(scales, 254, vl), vl)), bits_of(0x1p-127F), vl);
    auto scaled = fmul(values, view<float>(factors), vl);
    if constexpr (Recipe::round == Round::floor) {
      // Rounding down must still see a value whose product underflowed.
      const auto least = min(magnitude_bits(values, vl), 1U, vl);
      scaled = __riscv_vfsgnj(view<float>(max(magnitude_bits(scaled, vl), least, vl)), values, vl);
    }
    return merge(convert(scaled, vl), recipe.nan_fill, equal(scales, nan_scale, vl), vl);
  }

  MXKIT_DETAIL_INLINE static vuint8m1_t convert(vfloat32m4_t scaled, size_t vl) {
    if constexpr (std::is_same_v<typename Recipe::Convert, DefaultConvert>) {
      return cast<Recipe::format, Recipe::round>(scaled, vl);
    } else {
      return Recipe::Convert::template convert<Recipe::format, Recipe::round>(scaled, vl);
    }
  }
};

template <class Recipe>
using FastEncoder = std::conditional_t<
    !std::is_same_v<typename Recipe::Convert, DefaultConvert>, GeneralEncoder<Recipe>,
    std::conditional_t<!std::is_same_v<typename Recipe::Input, Fp16>, ExponentEncoder<Recipe>,
                       std::conditional_t<Recipe::round == Round::floor, GeneralEncoder<Recipe>,
                                          Fp16Encoder<Recipe>>>>;

}  // namespace mxkit::detail::rvv
