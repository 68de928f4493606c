/// How an MX tensor is cut into blocks, spans and strips.
#pragma once

#include "mxkit/detail/scale_map.hpp"
#include "mxkit/options.hpp"

namespace mxkit::detail {

constexpr bool valid_block_size(size_t size) { return size != 0 && size % 32 == 0 && size <= 1024; }

constexpr size_t block_count(size_t length, const MxOptions& options) {
  return valid_block_size(options.block_size) ? ceil_div(length, options.block_size) : 0;
}
constexpr ScaleMap scale_map(const MatrixShape& shape, const MxOptions& options) {
  return {options.scale_layout, shape.rows, block_count(shape.columns, options), 1};
}
constexpr ScaleMap scale_map(const NonTailShape& shape, const MxOptions& options) {
  return {options.scale_layout, shape.outer, block_count(shape.length, options),
          shape.inner * shape.columns};
}

/// The most elements that a back end gets at once. They size the buffers on the stack, and a span
/// is short enough to be in the first-level cache still when it is read again.
template <class Value>
inline constexpr size_t longest_span = 16384 / sizeof(Value);
inline constexpr size_t widest_strip = 512;

/// One block of each of `columns` neighbouring lines of a non-tail tensor.
struct Strip {
  size_t first_row;  ///< Counted over all axes but the last.
  size_t first_column;
  size_t rows;
  size_t columns;
  size_t line;
  size_t block;
};

/// Calls `visit(strip)` on the PE's share of a non-tail tensor.
template <class Visit>
inline void for_each_strip(const NonTailShape& shape, size_t block_size, Pe pe, Visit visit) {
  const size_t blocks = ceil_div(shape.length, block_size);
  const auto piece = [&](size_t band, size_t first, size_t count) {
    const size_t inner = band % shape.inner;
    const size_t block = band / shape.inner % blocks;
    const size_t outer = band / shape.inner / blocks;
    const size_t start = block * block_size;
    visit(Strip{(((outer * shape.length) + start) * shape.inner) + inner, first,
                lesser(block_size, shape.length - start), count,
                (((outer * shape.inner) + inner) * shape.columns) + first, block});
  };
  for_each_piece(shape.outer * blocks * shape.inner, shape.columns, 32, widest_strip, pe, piece);
}

}  // namespace mxkit::detail
