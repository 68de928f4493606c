/// Options and sizes of an MX tensor.
#pragma once

#include "mxkit/code_bytes.hpp"
#include "mxkit/detail/scale_map.hpp"

namespace mxkit {

/// What the elements of a block with an Inf or a NaN become.
enum class NanFill : std::uint8_t { nan, zero };

struct MxOptions {
  std::size_t block_size = 32;  ///< A multiple of 32 up to 1024.
  ScaleLayout scale_layout = ScaleLayout::compact;
  NanFill nan_fill = NanFill::nan;
  float amax_floor = 0;    ///< `Rule::cublas` raises a non-zero block maximum to this. Finite.
  float dst_type_max = 6;  ///< `Rule::dynamic_range` divides by this. From 6 to 12.
};

namespace detail {

constexpr bool valid_block_size(size_t size) { return size != 0 && size % 32 == 0 && size <= 1024; }

template <class Shape>
constexpr Status check_mx(const Shape& shape, Format format, const MxOptions& options, Pe pe) {
  if (!valid_block_size(options.block_size)) return Status::bad_block_size;
  if (options.scale_layout == ScaleLayout::padded) return Status::bad_layout;
  const bool in_range = options.amax_floor >= 0 && options.amax_floor <= f32_largest &&
                        options.dst_type_max >= 6 && options.dst_type_max <= 12;
  return in_range ? check_call(shape, format, pe) : Status::bad_option;
}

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

}  // namespace detail

/// Bytes to allocate for the scales, padding included.
template <class Shape>
constexpr std::size_t mx_scale_bytes(const Shape& shape, const MxOptions& options = {}) {
  return detail::scale_map(shape, options).bytes();
}

/// Where one scale byte lives. `line` is the row of a `MatrixShape`, or
/// `(outer * shape.inner + inner) * shape.columns + column` of a `NonTailShape`.
template <class Shape>
constexpr std::size_t mx_scale_offset(const Shape& shape, const MxOptions& options,
                                      std::size_t line, std::size_t block) {
  return detail::scale_map(shape, options).across_lines(line, block).offset;
}

}  // namespace mxkit
