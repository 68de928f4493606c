/// The table of element formats, and the value types.
#pragma once

#include <bit>
#include <type_traits>

#include "mxkit/types.hpp"

namespace mxkit::detail {

using std::size_t;
using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

inline constexpr uint32_t f32_magnitude = 0x7FFF'FFFF;
inline constexpr uint32_t f32_infinity = 0x7F80'0000;
inline constexpr uint32_t f32_nan = 0x7FC0'0000;
inline constexpr uint32_t f32_mantissa = 0x007F'FFFF;
inline constexpr int f32_mantissa_bits = 23;
inline constexpr int f32_bias = 127;
inline constexpr int bf16_mantissa_bits = 7;
inline constexpr int fp16_mantissa_bits = 10;
inline constexpr int fp16_bias = 15;
inline constexpr uint16_t half_magnitude = 0x7FFF;  ///< Of bf16 or fp16.
inline constexpr uint8_t nan_scale = 0xFF;
inline constexpr uint8_t highest_scale = nan_scale - 1;

constexpr uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
constexpr float float_of(uint32_t bits) { return std::bit_cast<float>(bits); }
inline constexpr float f32_largest = float_of(f32_infinity - 1);

/// For exponents from -149 to 127.
constexpr float power_of_two(int exponent) {
  return float_of(exponent > -127 ? static_cast<uint32_t>(exponent + 127) << 23
                                  : uint32_t{1} << (exponent + 149));
}

struct FormatSpec {
  char name[9] = "";
  uint8_t bits = 0;
  uint8_t mantissa_bits = 0;
  uint8_t bias = 0;
  uint8_t largest_code = 0;
  uint8_t nan_code = 0;       ///< What a NaN is written as, also where the format has none.
  bool has_infinity = false;  ///< As the code after the largest.
  bool is_integer = false;    ///< Negative codes are in two's complement.

  [[nodiscard]] constexpr uint8_t sign_bit() const { return static_cast<uint8_t>(1 << (bits - 1)); }
  [[nodiscard]] constexpr bool has_negative_zero() const {
    return !is_integer && nan_code != sign_bit();
  }
  [[nodiscard]] constexpr bool is_fp8() const { return bits == 8 && !is_integer; }
  [[nodiscard]] constexpr bool has_nibbles() const { return bits == 4; }
  [[nodiscard]] constexpr int emax() const { return (largest_code >> mantissa_bits) - bias; }
  [[nodiscard]] constexpr size_t bytes(size_t codes) const {
    return has_nibbles() ? (codes + 1) / 2 : codes;
  }
};

/// In the order of `Format`.
// clang-format off
inline constexpr FormatSpec format_specs[] = {
    {.name = "e4m3", .bits = 8, .mantissa_bits = 3, .bias = 7,
     .largest_code = 0x7E, .nan_code = 0x7F},
    {.name = "e5m2", .bits = 8, .mantissa_bits = 2, .bias = 15,
     .largest_code = 0x7B, .nan_code = 0x7F, .has_infinity = true},
    {.name = "e4m3fnuz", .bits = 8, .mantissa_bits = 3, .bias = 8,
     .largest_code = 0x7F, .nan_code = 0x80},
    {.name = "e5m2fnuz", .bits = 8, .mantissa_bits = 2, .bias = 16,
     .largest_code = 0x7F, .nan_code = 0x80},
    {.name = "e3m2", .bits = 6, .mantissa_bits = 2, .bias = 3,
     .largest_code = 0x1F, .nan_code = 0x1F},
    {.name = "e2m3", .bits = 6, .mantissa_bits = 3, .bias = 1,
     .largest_code = 0x1F, .nan_code = 0x1F},
    {.name = "e2m1", .bits = 4, .mantissa_bits = 1, .bias = 1,
     .largest_code = 0x7, .nan_code = 0x7},
    {.name = "e1m2", .bits = 4, .mantissa_bits = 2, .bias = 1,
     .largest_code = 0x7, .nan_code = 0x7},
    // Its magnitudes are those of a float with one exponent bit.
    {.name = "int8", .bits = 8, .mantissa_bits = 6, .bias = 1,
     .largest_code = 0x7F, .nan_code = 0x7F, .is_integer = true},
};
// clang-format on
inline constexpr size_t format_count = std::extent_v<decltype(format_specs)>;

constexpr bool is_known(Format format) { return static_cast<size_t>(format) < format_count; }

inline constexpr FormatSpec unknown_format;

/// An unknown format has no bits.
constexpr const FormatSpec& spec_of(Format format) {
  return is_known(format) ? format_specs[static_cast<size_t>(format)] : unknown_format;
}

constexpr bool is_nibble(Format format) { return spec_of(format).has_nibbles(); }
constexpr bool is_int8(Format format) { return spec_of(format).is_integer; }
/// Whether each value is a signed byte times the format's smallest positive value.
constexpr bool is_small_integer(Format format) { return is_nibble(format) || is_int8(format); }
constexpr bool is_minifloat(Format format) { return !is_small_integer(format); }

/// A set of enumerators, with a bit for each.
template <class Enum>
struct EnumSet {
  uint32_t bits = 0;

  /// Any value may be asked for.
  [[nodiscard]] constexpr bool has(Enum value) const {
    return static_cast<unsigned>(value) < 32 && ((bits >> static_cast<unsigned>(value)) & 1) != 0;
  }
  template <class Test>
  [[nodiscard]] constexpr bool any(Test test) const {
    for (uint8_t index = 0; index < 32; ++index) {
      if (has(Enum{index}) && test(Enum{index})) return true;
    }
    return false;
  }
};

template <class Enum, class... Others>
constexpr EnumSet<Enum> set_of(Enum first, Others... others) {
  return {((1U << static_cast<unsigned>(first)) | ... | (1U << static_cast<unsigned>(others)))};
}

/// Returns `body.operator()<value>()`, with `value` as a constant. It must be one of `Set`.
template <auto Set, uint8_t Index = 0, class Enum, class Body>
constexpr decltype(auto) with_constant(Enum value, const Body& body) {
  if constexpr (Set.bits >> Index == 1) {
    return body.template operator()<Enum{Index}>();
  } else {
    if constexpr (Set.has(Enum{Index})) {
      if (value == Enum{Index}) return body.template operator()<Enum{Index}>();
    }
    return with_constant<Set, Index + 1>(value, body);
  }
}

template <class Enum, size_t Count>
inline constexpr EnumSet<Enum> first_of{(1U << Count) - 1};

using FormatSet = EnumSet<Format>;
inline constexpr FormatSet every_format = first_of<Format, format_count>;

/// The value of a code. Bits above the format's width are ignored.
constexpr float decode(Format format, unsigned code) {
  const FormatSpec spec = spec_of(format);
  if (spec.is_integer) {
    return static_cast<float>(static_cast<std::int8_t>(code)) * power_of_two(-spec.mantissa_bits);
  }
  const unsigned magnitude = code & (spec.sign_bit() - 1U);
  const bool negative = (code & spec.sign_bit()) != 0;
  if (spec.has_infinity && magnitude == spec.largest_code + 1U) {
    return float_of(f32_infinity | (negative ? ~f32_magnitude : 0));
  }
  if (magnitude > spec.largest_code || (negative && magnitude == 0 && !spec.has_negative_zero())) {
    return float_of(f32_nan);
  }
  const int field = static_cast<int>(magnitude >> spec.mantissa_bits);
  const int binades = field == 0 ? 0 : field - 1;
  const auto steps =
      static_cast<float>(static_cast<int>(magnitude) - (binades << spec.mantissa_bits));
  const float value = steps * power_of_two(binades + 1 - spec.bias - spec.mantissa_bits);
  return negative ? -value : value;
}

template <Format F>
inline constexpr float largest_value = decode(F, spec_of(F).largest_code);

template <class T>
inline constexpr bool is_value_type =
    std::is_same_v<T, Bf16> || std::is_same_v<T, Fp16> || std::is_same_v<T, float>;

/// The unsigned integer that holds a value type's bits.
template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint16_t>;

template <class T>
inline constexpr BitsOf<T> magnitude_mask = sizeof(T) == 4 ? f32_magnitude : half_magnitude;

template <class T>
inline constexpr BitsOf<T> infinity_bits = std::is_same_v<T, Fp16>   ? 0x7C00
                                           : std::is_same_v<T, Bf16> ? 0x7F80
                                                                     : f32_infinity;

/// Added to magnitudes, this puts Inf at the top and wraps every NaN round to below zero's place.
template <class T>
inline constexpr auto nan_wrapping_offset = static_cast<BitsOf<T>>(~infinity_bits<T>);

}  // namespace mxkit::detail
