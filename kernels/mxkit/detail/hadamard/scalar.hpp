/// Scalar back end: the Hadamard rotation of a band's 16 rows.
#pragma once

#include "mxkit/detail/nvfp4/recipe.hpp"
#include "mxkit/detail/scalar/spans.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// Bit i says that row i is negated first.
inline constexpr uint32_t hadamard_signs = 0b1101'0111'1110'1000;
inline constexpr float hadamard_factor = 0.25F;
/// The most columns that are rotated at once. It sizes the buffer on the stack.
inline constexpr size_t widest_rotation = 128;

namespace scalar {

template <class In>
void rotate_column(const In* top, size_t stride, Bf16* to, size_t to_stride) {
  float items[nvfp4_block];
  for (size_t row = 0; row < nvfp4_block; ++row) {
    const float value = widen(top[row * stride]);
    items[row] = ((hadamard_signs >> row) & 1) != 0 ? -value : value;
  }
  for (size_t half = 1; half < nvfp4_block; half *= 2) {
    for (size_t row = 0; row < nvfp4_block; ++row) {
      if ((row & half) != 0) continue;
      const float low = items[row];
      const float high = items[row + half];
      items[row] = low + high;
      items[row + half] = low - high;
    }
  }
  for (size_t row = 0; row < nvfp4_block; ++row)
    store_value(to + (row * to_stride), items[row] * hadamard_factor);
}

template <class In>
void rotate_band(Scalar, const Band<In>& band, Bf16* to) {
  for (size_t column = 0; column < band.columns; ++column)
    rotate_column(band.values + column, band.stride, to + column, widest_rotation);
}

template <class In>
uint32_t rotated_amax(Scalar, const Band<In>& band) {
  uint32_t amax = 0;
  for (size_t column = 0; column < band.columns; ++column) {
    Bf16 rotated[nvfp4_block];
    rotate_column(band.values + column, band.stride, rotated, 1);
    amax = greater(amax, span_amax(Scalar{}, rotated, nvfp4_block, std::true_type()));
  }
  return amax;
}

}  // namespace scalar
}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
