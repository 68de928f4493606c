/// 4-bit and int8 codes as small integers, for the back ends that sum those.
#pragma once

#include "mxkit/detail/formats.hpp"

namespace mxkit::detail {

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

constexpr const std::int8_t* nibble_steps(Format format) {
  return (format == Format::e2m1 ? nibble_table<Format::e2m1> : nibble_table<Format::e1m2>).steps;
}

}  // namespace mxkit::detail
