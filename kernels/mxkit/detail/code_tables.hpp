/// The value of every byte, as constant tables. Decoding is a look-up, whatever the format.
#pragma once

#include "mxkit/detail/formats.hpp"

namespace mxkit::detail {

struct CodeTable {
  float values[256];
  bool packed;
};

template <class Decode>
constexpr CodeTable tabulate(bool packed, Decode value_of) {
  CodeTable table{{}, packed};
  for (unsigned code = 0; code < 256; ++code) table.values[code] = value_of(code);
  return table;
}

template <Format F>
inline constexpr CodeTable code_table =
    tabulate(spec_of(F).packed(), [](unsigned code) { return decode(F, code); });

inline constexpr CodeTable e8m0_table = tabulate(false, [](unsigned code) {
  return code == nan_scale ? float_of(f32_nan) : power_of_two(static_cast<int>(code) - 127);
});

/// The formats that a call may meet, a bit for each. Only their kernels and tables are linked.
struct FormatSet {
  uint32_t bits = (1U << format_count) - 1;

  static constexpr FormatSet only(Format format) { return {1U << static_cast<unsigned>(format)}; }
  /// For a known format.
  [[nodiscard]] constexpr bool has(Format format) const { return (bits & only(format).bits) != 0; }
  template <class Test>
  [[nodiscard]] constexpr bool any(Test test) const {
    for (uint8_t index = 0; index < format_count; ++index) {
      if (has(Format{index}) && test(Format{index})) return true;
    }
    return false;
  }
};

/// For a format of the set.
template <FormatSet Formats = FormatSet{}, uint8_t Index = 0>
constexpr const CodeTable& table_of(Format format) {
  if constexpr (Formats.bits >> Index == 1) {
    return code_table<Format{Index}>;
  } else {
    if constexpr (Formats.has(Format{Index})) {
      if (format == Format{Index}) return code_table<Format{Index}>;
    }
    return table_of<Formats, Index + 1>(format);
  }
}

}  // namespace mxkit::detail
