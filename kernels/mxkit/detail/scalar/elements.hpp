/// Scalar back end: single values and codes.
#pragma once

#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/partition.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::scalar {

constexpr uint32_t magnitude_of(float value) { return bits_of(value) & f32_magnitude; }
constexpr bool is_nan(float value) { return magnitude_of(value) > f32_infinity; }
constexpr bool is_negative(float value) { return (bits_of(value) >> 31) != 0; }

constexpr float widen(float value) { return value; }
constexpr float widen(Bf16 value) { return float_of(uint32_t{value.bits} << 16); }
constexpr float widen(Fp16 value) {
  const uint32_t shifted = (value.bits & 0x7FFFU) << 13;
  const uint32_t magnitude = (value.bits & 0x7FFFU) >= 0x7C00
                                 ? shifted | f32_infinity
                                 : bits_of(float_of(shifted) * 0x1p112F);
  return float_of(magnitude | ((value.bits & 0x8000U) << 16));
}

/// The magnitude's code in a format with no largest value. Not for NaN.
template <Round M>
constexpr uint32_t round_magnitude(float value, int mantissa_bits, int bias) {
  const uint32_t magnitude = magnitude_of(value);
  const int exponent = greater(static_cast<int>(magnitude >> 23), 1);
  const int smallest_normal = 128 - bias;
  const int shift = lesser(23 - mantissa_bits + greater(smallest_normal - exponent, 0), 31);
  const uint32_t aligned =
      magnitude - (static_cast<uint32_t>(lesser(exponent, smallest_normal) - 1) << 23);
  const uint32_t half = uint32_t{1} << (shift - 1);
  uint32_t nudge = half;
  if constexpr (M == Round::rint) nudge = half - 1 + ((aligned >> shift) & 1);
  if constexpr (M == Round::floor) nudge = is_negative(value) ? (2 * half) - 1 : 0;
  return (aligned + nudge) >> shift;
}

template <Format F, Round M = Round::rint>
constexpr uint8_t cast(float value) {
  constexpr FormatSpec spec = spec_of(F);
  if (is_nan(value)) return spec.nan_code;
  const uint32_t code =
      lesser(round_magnitude<M>(value, spec.mantissa_bits, spec.bias), spec.largest_code);
  if (spec.is_integer) return static_cast<uint8_t>(is_negative(value) ? 0 - code : code);
  const bool signed_code = is_negative(value) && (code != 0 || spec.has_negative_zero());
  return static_cast<uint8_t>(code | (signed_code ? spec.sign_bit() : 0U));
}

constexpr uint16_t round_to_16_bits(float value, int mantissa_bits, int bias) {
  const auto infinity = static_cast<uint32_t>((2 * bias) + 1) << mantissa_bits;
  if (is_nan(value)) return static_cast<uint16_t>(infinity | (1U << (mantissa_bits - 1)));
  const uint32_t code = lesser(round_magnitude<Round::rint>(value, mantissa_bits, bias), infinity);
  return static_cast<uint16_t>(code | (is_negative(value) ? 0x8000U : 0U));
}

inline void store_value(float* to, float value) { *to = is_nan(value) ? float_of(f32_nan) : value; }
inline void store_value(Bf16* to, float value) { to->bits = round_to_16_bits(value, 7, 127); }
inline void store_value(Fp16* to, float value) { to->bits = round_to_16_bits(value, 10, 15); }
template <Format F>
inline void store_value(Fp8<F>* to, float value) {
  to->bits = cast<F>(value);
}

/// Codes of a row must be stored in rising order: an even 4-bit code clears its neighbour.
inline void store_code(const FormatSpec& spec, uint8_t* row, size_t index, uint8_t code) {
  if (!spec.has_nibbles()) {
    row[index] = code;
  } else {
    row[index / 2] = index % 2 == 0 ? code : static_cast<uint8_t>(row[index / 2] | (code << 4));
  }
}

inline uint8_t load_code(bool nibbles, const uint8_t* row, size_t index) {
  return nibbles ? (row[index / 2] >> (index % 2 * 4)) & 0xF : row[index];
}

}  // namespace mxkit::detail::scalar
MXKIT_DETAIL_IEEE_END
