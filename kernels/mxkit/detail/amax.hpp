/// The largest magnitude of a whole tensor, found by all PEs together.
#pragma once

#include "mxkit/detail/backend.hpp"

namespace mxkit::detail {

/// The fp32 bits of the largest magnitude in the PE's share, skipping NaN.
template <class Backend, class In>
uint32_t amax_of_share(Backend backend, const In* values, const MatrixShape& shape, Pe pe) {
  static_assert(FindsAmax<Backend, In>);
  const MatrixShape rows = joined_rows(with_strides(shape, Format::e4m3), Format::e4m3, 1);
  uint32_t amax = 0;
  for_each_piece(rows.rows, rows.columns, 1, rows.columns, pe,
                 [&](size_t row, size_t first, size_t count) {
                   const In* start = values + (row * rows.value_stride) + first;
                   amax = greater(amax, span_amax(backend, start, count, std::true_type()));
                 });
  return amax;
}

/// Meets the other PEs and returns the largest of their maxima. `slots` has one float a PE, and is
/// free again after the next meeting.
template <class Sync>
float combine_amax(uint32_t mine, float* slots, Pe pe, Sync& sync) {
  slots[pe.index] = float_of(mine > f32_infinity ? f32_nan : mine);
  sync();
  uint32_t amax = 0;
  for (unsigned other = 0; other < pe.count; ++other) amax = greater(amax, bits_of(slots[other]));
  return float_of(amax);
}

}  // namespace mxkit::detail
