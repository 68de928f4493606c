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

constexpr const CodeTable& table_of(Format format) {
  switch (format) {
    case Format::e4m3: return code_table<Format::e4m3>;
    case Format::e5m2: return code_table<Format::e5m2>;
    case Format::e4m3fnuz: return code_table<Format::e4m3fnuz>;
    case Format::e5m2fnuz: return code_table<Format::e5m2fnuz>;
    case Format::e3m2: return code_table<Format::e3m2>;
    case Format::e2m3: return code_table<Format::e2m3>;
    case Format::e2m1: return code_table<Format::e2m1>;
    case Format::e1m2: break;
  }
  return code_table<Format::e1m2>;
}

}  // namespace mxkit::detail
