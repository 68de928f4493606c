/// RVV back end: ways to turn an MX block's values into codes.
///
/// An encoder derives one byte, its key, from each block's scale; `encode` then takes one key a
/// lane, and the values' bits. The fast encoders serve the scales from `lowest_scale` to
/// `highest_served`, and blocks of zeros.
#pragma once

#include "mxkit/detail/mx/recipe.hpp"
#include "mxkit/detail/rvv/values.hpp"

namespace mxkit::detail::rvv {

template <class Recipe>
inline constexpr bool has_default_convert =
    std::is_same_v<typename Recipe::Convert, DefaultConvert>;

/// Without vector floats, a conversion of the caller's is left to the scalar back end.
template <class Recipe>
concept Vectorized = uses_rvv_floats || has_default_convert<Recipe>;

/// False where the rule already keeps every element within the format's range.
template <class Recipe>
inline constexpr bool can_overflow = Recipe::spec.emax() == 0 || spec_of(Recipe::rule).may_saturate;

/// The floats that have these exponent fields and no mantissa.
template <class Bytes>
MXKIT_DETAIL_INLINE auto powers_of_two(Bytes fields, size_t vl) {
  return widen_magnitudes<Bf16>(mul_widening(fields, 1 << bf16_mantissa_bits, vl), vl);
}

/// 2^(f32_bias - scale). For the highest scale it is subnormal, and has no field to shift into
/// place.
template <class Bytes>
MXKIT_DETAIL_INLINE auto inverse_scales(Bytes scales, size_t vl) {
  constexpr uint32_t smallest = bits_of(power_of_two(f32_bias - highest_scale));
  const auto normal = powers_of_two(sub_from(scales, 2 * f32_bias, vl), vl);
  return view<float>(max(view<uint32_t>(normal), smallest, vl));
}

/// bf16 and fp32: the scale is a subtraction from the exponent field. The format's smallest normal
/// number, 2^(1 - bias), stands for an input whose field is scale + 1 - bias, and that is the key.
template <class Recipe>
struct ExponentEncoder {
  static constexpr int width = sizeof(typename Recipe::Input) == 2 ? m8 : m4;
  static constexpr uint8_t lowest_scale =
      lowest_normal_exponent<Recipe::format> + Recipe::spec.bias - 1;

  template <class Bytes>
  MXKIT_DETAIL_INLINE static Bytes keys(Bytes scales, size_t vl) {
    return sub(max(scales, lowest_scale, vl), Recipe::spec.bias - 1, vl);
  }

  template <class Bits, class Bytes>
  MXKIT_DETAIL_INLINE static Bytes encode(const Recipe&, Bits bits, Bytes keys, size_t vl) {
    if constexpr (sizeof(typename Recipe::Input) == 4) {
      return encode_fp32<Recipe::format, Recipe::round, can_overflow<Recipe>>(bits, keys, vl);
    } else {
      return encode_bf16<Recipe::format, Recipe::round, can_overflow<Recipe>>(bits, keys, vl);
    }
  }
};

/// fp16, whose subnormals are common in real tensors. One multiplication lines the format's
/// subnormal range up with fp32's, so that the code is the upper bits of the product. The product
/// is inexact only far below the smallest code.
///
/// The key is the exponent field of that multiplier, which does three things at once:
///
///   2^(f32_bias - fp16_bias)   undoes `fp16_fields`
///   2^(f32_bias - scale)       divides by the block's scale
///   2^(bias - f32_bias)        leaves the format's exponent field where fp32 has its own
template <class Recipe>
struct Fp16Encoder {
  static constexpr int width = m4;
  static constexpr int key_of_scale_zero = f32_bias + (f32_bias - fp16_bias) + Recipe::spec.bias;
  /// Under a lower scale the multiplier would be infinite.
  static constexpr uint8_t lowest_scale = greater(key_of_scale_zero - (2 * f32_bias), 0);

  /// A floor under amax can give a scale beyond `key_of_scale_zero`. Every code is then a zero, as
  /// it is under key 0.
  template <class Bytes>
  MXKIT_DETAIL_INLINE static Bytes keys(Bytes scales, size_t vl) {
    if constexpr (lowest_scale != 0) scales = max(scales, lowest_scale, vl);
    if constexpr (Recipe::rule == Rule::cublas) scales = min(scales, key_of_scale_zero, vl);
    return sub_from(scales, key_of_scale_zero, vl);
  }

  template <class Halves, class Bytes>
  MXKIT_DETAIL_INLINE static Bytes encode(const Recipe&, Halves halves, Bytes keys, size_t vl) {
    constexpr unsigned mode = Recipe::round == Round::rint ? ties_even : ties_up;
    const auto aligned =
        fmul(fp16_fields(bit_and(halves, half_magnitude, vl), vl), powers_of_two(keys, vl), vl);
    const auto codes = narrow_rounding<mode>(view<uint32_t>(aligned),
                                             f32_mantissa_bits - Recipe::spec.mantissa_bits, vl);
    return finish_codes<Recipe::format, can_overflow<Recipe>>(narrow(codes, 0, vl), halves, vl);
  }
};

/// fp32 to int8, in fewer steps than `ExponentEncoder` would take. The key is the exponent field of
/// the inverse scale. A scaled value is under 2, and one ulp of `offset` is one step of int8, so
/// their sum is rounded once and ends in the code.
template <class Recipe>
struct IntegerEncoder {
  static constexpr int width = m4;
  /// It is right under scale 0, as it must be: 16 bits of a tiny maximum can look like a zero. But
  /// they cannot tell where `rceil` leaves scale 0, so such blocks must be measured again.
  static constexpr uint8_t lowest_scale = Recipe::divides ? 1 : 0;
  static constexpr float offset =
      1.5F * power_of_two(f32_mantissa_bits - Recipe::spec.mantissa_bits);

  template <class Bytes>
  MXKIT_DETAIL_INLINE static Bytes keys(Bytes scales, size_t vl) {
    return sub_from(scales, 2 * f32_bias, vl);
  }

  template <class Words, class Bytes>
  MXKIT_DETAIL_INLINE static Bytes encode(const Recipe&, Words words, Bytes keys, size_t vl) {
    const auto sums = fmul_add(Vec<float, lmul_of<Words>>::splat(offset, vl), view<float>(words),
                               powers_of_two(keys, vl), vl);
    return clamp_to_int8(view<std::int16_t>(narrow(view<uint32_t>(sums), 0, vl)), vl);
  }
};

template <class Encoder>
inline constexpr uint8_t highest_served = highest_scale;
/// The inverse of the highest scale is subnormal, and has no field.
template <class Recipe>
inline constexpr uint8_t highest_served<IntegerEncoder<Recipe>> = highest_scale - 1;

/// `Fp16Encoder` without vector floats, by way of the bits of fp32.
template <class Recipe>
struct WideningEncoder : ExponentEncoder<Recipe> {
  static constexpr int width = m4;

  template <class Halves, class Bytes>
  MXKIT_DETAIL_INLINE static Bytes encode(const Recipe&, Halves halves, Bytes keys, size_t vl) {
    const auto magnitudes = bit_and(halves, half_magnitude, vl);
    const auto words = fp16_words(magnitudes, vl);
    return encode_bf16<Recipe::format, Recipe::round, can_overflow<Recipe>>(
        bit_or(narrow(words, 16, vl), bit_xor(halves, magnitudes, vl), vl), keys, vl,
        narrow(words, 0, vl));
  }
};

struct KeyedByScale {
  template <class Bytes>
  MXKIT_DETAIL_INLINE static Bytes keys(Bytes scales, size_t) {
    return scales;
  }
};

/// fp16 or fp32 to int8 without vector floats: the code is the significand, shifted right by 16
/// and by as many binades as the scale lies above.
template <class Recipe>
struct ShiftingEncoder : KeyedByScale {
  static constexpr int width = m4;
  static constexpr uint8_t lowest_scale = IntegerEncoder<Recipe>::lowest_scale;

  template <class Bits, class Bytes>
  MXKIT_DETAIL_INLINE static Bytes encode(const Recipe&, Bits bits, Bytes scales, size_t vl) {
    using In = typename Recipe::Input;
    const auto words = magnitude_words<In>(bit_and(bits, magnitude_mask<In>, vl), vl);
    // Lowered to 1, the exponent field is the hidden bit.
    const auto lowering = sub_saturating(narrow(words, f32_mantissa_bits, vl), 1, vl);
    const auto significands =
        sub(words, shift_left(zero_extend(lowering, vl), f32_mantissa_bits, vl), vl);
    const auto shift = add(min(sub(zero_extend(scales, vl), lowering, vl), 15, vl), 16, vl);
    const auto steps = narrow(narrow_rounding<ties_even>(significands, shift, vl), 0, vl);
    return finish_codes<Recipe::format, true>(steps, to_halves<In, 0xFFFF>(bits, vl), vl);
  }
};

/// Any input under any scale, through fp32 and the conversion policy.
template <class Recipe>
struct GeneralEncoder : KeyedByScale {
  static constexpr int width = m2;
  static constexpr uint8_t lowest_scale = 0;

  template <class Bits, class Bytes>
  MXKIT_DETAIL_INLINE static Bytes encode(const Recipe& recipe, Bits bits, Bytes scales,
                                          size_t vl) {
    const auto values = to_values<typename Recipe::Input>(bits, vl);
    auto scaled = fmul(values, inverse_scales(scales, vl), vl);
    if constexpr (Recipe::round == Round::floor) {
      // Rounding down must still see a value whose product underflowed.
      const auto least = min(magnitude_bits(values, vl), 1U, vl);
      scaled = __riscv_vfsgnj(view<float>(max(magnitude_bits(scaled, vl), least, vl)), values, vl);
    }
    return merge(convert(scaled, vl), recipe.nan_fill, equal(scales, nan_scale, vl), vl);
  }

  template <class Floats>
  MXKIT_DETAIL_INLINE static vuint8m1_t convert(Floats scaled, size_t vl) {
    if constexpr (has_default_convert<Recipe>) {
      return cast<Recipe::format, Recipe::round>(scaled, vl);
    } else {
      return Recipe::Convert::template convert<Recipe::format, Recipe::round>(scaled, vl);
    }
  }
};

template <class Recipe>
constexpr auto fast_encoder() {
  using In = typename Recipe::Input;
  if constexpr (!uses_rvv_floats && !std::is_same_v<In, Bf16> && Recipe::spec.is_integer) {
    return ShiftingEncoder<Recipe>();
  } else if constexpr (!uses_rvv_floats && std::is_same_v<In, Fp16>) {
    return WideningEncoder<Recipe>();
  } else if constexpr (!has_default_convert<Recipe> ||
                       (std::is_same_v<In, Fp16> && Recipe::round == Round::floor)) {
    return GeneralEncoder<Recipe>();
  } else if constexpr (std::is_same_v<In, Fp16>) {
    return Fp16Encoder<Recipe>();
  } else if constexpr (std::is_same_v<In, float> && Recipe::spec.is_integer) {
    return IntegerEncoder<Recipe>();
  } else {
    return ExponentEncoder<Recipe>();
  }
}

template <class Recipe>
using FastEncoder = decltype(fast_encoder<Recipe>());

}  // namespace mxkit::detail::rvv
