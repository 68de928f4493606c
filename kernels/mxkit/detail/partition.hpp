/// Index arithmetic, and sharing work between PEs.
#pragma once

#include "mxkit/detail/formats.hpp"

#define MXKIT_DETAIL_INLINE [[gnu::always_inline]] inline
#define MXKIT_DETAIL_INLINED __attribute__((always_inline))  ///< For a lambda.

namespace mxkit::detail {

// <algorithm> is not freestanding in C++20.
template <class T>
constexpr T lesser(T a, std::type_identity_t<T> b) {
  return b < a ? b : a;
}
template <class T>
constexpr T greater(T a, std::type_identity_t<T> b) {
  return a < b ? b : a;
}

constexpr size_t ceil_div(size_t count, size_t unit) { return (count + unit - 1) / unit; }
constexpr size_t round_up(size_t count, size_t unit) { return ceil_div(count, unit) * unit; }

struct Range {
  size_t begin;
  size_t end;

  [[nodiscard]] constexpr size_t size() const { return end - begin; }
};

/// For a range-based loop over `count` items, `length` at a time. No items give one empty range.
struct Ranges {
  size_t count;
  size_t length;
  size_t first = 0;
  bool is_done = false;

  [[nodiscard]] constexpr Ranges begin() const { return *this; }
  static constexpr std::nullptr_t end() { return nullptr; }
  constexpr bool operator!=(std::nullptr_t) const { return !is_done; }
  constexpr Range operator*() const { return {first, lesser(first + length, count)}; }
  constexpr void operator++() { is_done = (first += length) >= count; }
};

template <class Byte>
struct ByteRows {
  Byte* first;
  size_t stride;
  size_t length;
};

/// The PE's share of `count` items. Shares are contiguous and differ in size by at most one.
constexpr Range share(size_t count, Pe pe) {
  const size_t each = count / pe.count;
  const size_t extra = count % pe.count;
  const size_t begin = (each * pe.index) + lesser<size_t>(pe.index, extra);
  return {begin, begin + each + (pe.index < extra ? 1 : 0)};
}

/// Cuts `lines` lines of `length` items into units of `unit` items, and calls
/// `visit(line, first, count)` on the PE's share in pieces of at most `longest` items.
/// `longest` is a multiple of `unit`, so every piece starts on a unit.
template <class Visit>
inline void for_each_piece(size_t lines, size_t length, size_t unit, size_t longest, Pe pe,
                           Visit visit) {
  const size_t units = ceil_div(length, unit);
  const Range mine = share(lines * units, pe);
  if (mine.begin == mine.end) return;
  size_t line = mine.begin / units;
  size_t first = (mine.begin % units) * unit;
  for (size_t left = mine.size() * unit; left != 0;) {
    const size_t taken = lesser(lesser(left, longest), (units * unit) - first);
    visit(line, first, lesser(taken, length - first));
    left -= taken;
    first += taken;
    if (first >= length) {
      first = 0;
      ++line;
    }
  }
}

/// The shape with strides of 0 replaced by the length of a row.
template <class Shape>
constexpr Shape with_strides(Shape shape, Format format) {
  if (shape.value_stride == 0) shape.value_stride = shape.columns;
  if (shape.code_stride == 0) shape.code_stride = spec_of(format).bytes(shape.columns);
  return shape;
}

/// Rows of whole blocks without gaps as one long row, which keeps vectors full on narrow tensors.
constexpr MatrixShape joined_rows(const MatrixShape& shape, Format format, size_t block_size) {
  const bool seamless = shape.columns % block_size == 0 && shape.value_stride == shape.columns &&
                        shape.code_stride == spec_of(format).bytes(shape.columns);
  return seamless ? MatrixShape{.rows = 1, .columns = shape.rows * shape.columns} : shape;
}

constexpr size_t row_count(const MatrixShape& shape) { return shape.rows; }
constexpr size_t row_count(const NonTailShape& shape) {
  return shape.outer * shape.length * shape.inner;
}

/// Whether an object could have as many elements as the product of these sizes.
template <class... Sizes>
constexpr bool fits_memory(Sizes... sizes) {
  std::ptrdiff_t count = 1;
  return ((sizes == 0) || ...) || !(__builtin_mul_overflow(count, sizes, &count) || ...);
}

/// Whether one could hold the shape's values, of `value_bytes` each, and one its codes.
constexpr bool is_addressable(const NonTailShape& shape, size_t value_bytes) {
  return fits_memory(shape.outer, shape.length, shape.inner, shape.code_stride) &&
         fits_memory(shape.outer, shape.length, shape.inner,
                     greater(shape.columns, shape.value_stride), value_bytes);
}
constexpr bool is_addressable(const MatrixShape& shape, size_t value_bytes) {
  return fits_memory(shape.rows, shape.code_stride) &&
         fits_memory(shape.rows, greater(shape.columns, shape.value_stride), value_bytes);
}

/// Spare items at the end of a buffer of per-group values: a vector load may run into them.
inline constexpr unsigned spread_slack = 32;

/// The most columns of a non-tail tensor that a back end gets at once.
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

/// Waits for the other PEs and returns the largest of their maxima. `slots` has one float a PE, and
/// is free again after the next `sync`.
template <class Sync>
float combine_amax(uint32_t mine, float* slots, Pe pe, Sync& sync) {
  slots[pe.index] = float_of(mine > f32_infinity ? f32_nan : mine);
  sync();
  uint32_t amax = 0;
  for (unsigned other = 0; other < pe.count; ++other) amax = greater(amax, bits_of(slots[other]));
  return float_of(amax);
}

}  // namespace mxkit::detail
