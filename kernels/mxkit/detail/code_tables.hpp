/// The value of every byte, as constant tables. Decoding is a look-up, whatever the format.
#pragma once

#include <utility>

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

template <size_t... Index>
constexpr const CodeTable* table_among(Format format, std::index_sequence<Index...>) {
  const CodeTable* found = nullptr;
  ((found = format == Format{Index} ? &code_table<Format{Index}> : found), ...);
  return found;
}

/// For a known format. It links every format's table.
constexpr const CodeTable& table_of(Format format) {
  return *table_among(format, std::make_index_sequence<format_count>());
}

}  // namespace mxkit::detail
