/// Quantising rows that cost less than a span's set-up. Several are copied into one span, with
/// zeros to fill their blocks, and quantised in place.
#pragma once

#include "mxkit/detail/backend.hpp"
#include "mxkit/detail/view_geometry.hpp"

namespace mxkit::detail {

/// Whether spans of `span` elements would gather such rows.
constexpr bool are_short_rows(const MatrixShape& shape, size_t block_size, size_t span, Pe pe) {
  return shape.rows > pe.count && 2 * round_up(shape.columns, block_size) <= span;
}

/// The PE's share of the rows, by `quantize(values, codes, count, scales)` on spans of up to `Span`
/// elements.
template <class Backend, Format F, size_t Span, class In, class Quantize>
[[gnu::noinline]] void quantize_short_rows(const In* values, uint8_t* codes, uint8_t* scales,
                                           const MatrixShape& shape, size_t block_size,
                                           const ScaleMap& map, Pe pe, Quantize quantize) {
  constexpr FormatSpec spec = spec_of(F);
  const size_t padded = map.blocks() * block_size;
  const size_t height = Span / padded;
  const size_t length = spec.bytes(shape.columns);
  const Range mine = share(shape.rows, pe);
  In gathered[Span];
  auto* const bytes = reinterpret_cast<uint8_t*>(gathered);
  for (size_t row = mine.begin; row < mine.end; row += height) {
    const size_t rows = lesser(height, mine.end - row);
    copy_rows(Backend{}, {bytes, sizeof(In) * padded, sizeof(In) * padded},
              {reinterpret_cast<const uint8_t*>(values + (row * shape.value_stride)),
               sizeof(In) * shape.value_stride, sizeof(In) * shape.columns},
              rows);
    write_scales_along<Span / short_block>(
        Backend{}, map, scales, row, 0, rows * map.blocks(),
        [&](uint8_t* found) { quantize(gathered, bytes, rows * padded, found); });
    if (spec.has_nibbles() && shape.columns % 2 != 0) {
      // In an MX block with a NaN, even the filling has a code.
      for (size_t each = 0; each < rows; ++each) bytes[(each * padded / 2) + length - 1] &= 0x0F;
    }
    copy_rows(Backend{}, {codes + (row * shape.code_stride), shape.code_stride, length},
              {bytes, spec.bytes(padded), length}, rows);
  }
}

}  // namespace mxkit::detail
