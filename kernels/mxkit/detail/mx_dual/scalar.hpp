/// Scalar back end: it has nothing to gain from taking both directions in one pass.
#pragma once

#include "mxkit/detail/mx/scalar.hpp"

namespace mxkit::detail {

inline constexpr size_t dual_block = 32;

/// The scales of a strip of up to 32 rows.
struct PatchScales {
  uint8_t of_columns[widest_strip];
  uint8_t of_rows[widest_strip];  ///< Row after row, without gaps.
};

namespace scalar {

template <class Recipe>
bool quantize_patch(Scalar, const Recipe&, const Rows<Recipe>&, uint8_t*, size_t, PatchScales&) {
  return false;
}

}  // namespace scalar
}  // namespace mxkit::detail
