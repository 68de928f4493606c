/// The value of every byte, as constant tables. Decoding is a look-up, whatever the format.
#pragma once

#include "mxkit/detail/formats.hpp"

namespace mxkit::detail {

struct CodeTable {
  float values[256];
  bool nibbles;
};

template <class Decode>
constexpr CodeTable tabulate(bool nibbles, Decode value_of) {
  CodeTable table{{}, nibbles};
  for (unsigned code = 0; code < 256; ++code) table.values[code] = value_of(code);
  return table;
}

template <Format F>
inline constexpr CodeTable code_table =
    tabulate(spec_of(F).has_nibbles(), [](unsigned code) { return decode(F, code); });

inline constexpr CodeTable e8m0_table = tabulate(false, [](unsigned code) {
  return code == nan_scale ? float_of(f32_nan) : power_of_two(static_cast<int>(code) - 127);
});

/// `format` is one of `Formats`, and only their tables are linked.
template <FormatSet Formats = every_format>
constexpr const CodeTable& table_of(Format format) {
  return *with_constant<Formats>(format, []<Format F>() { return &code_table<F>; });
}

}  // namespace mxkit::detail
