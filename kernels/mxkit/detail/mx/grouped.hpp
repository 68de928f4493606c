/// MX quantisation by groups of rows: which part of each group is a PE's, and where its scales go.
#pragma once

#include "mxkit/detail/group_ends.hpp"
#include "mxkit/detail/mx/loop.hpp"

namespace mxkit::detail {

inline constexpr size_t grouped_block = 32;

template <class Shape>
inline constexpr ScaleLayout grouped_layout =
    std::is_same_v<Shape, MatrixShape> ? ScaleLayout::swizzled : ScaleLayout::interleaved;

constexpr size_t grouped_scale_bytes(const MatrixShape& shape, size_t groups) {
  return (shape.rows + (128 * groups)) * round_up(ceil_div(shape.columns, grouped_block), 4);
}

/// It is also where the scales of group number `groups` start, if that starts at the shape's end.
constexpr size_t grouped_scale_bytes(const NonTailShape& shape, size_t groups) {
  return ((shape.length / (2 * grouped_block)) + groups) * 2 * shape.columns;
}

template <class Backend>
void zero_share(uint8_t* bytes, Range range, Pe pe) {
  const Range mine = share(range.size(), pe);
  zero_bytes(Backend{}, bytes + range.begin + mine.begin, 1, mine.size());
}

/// A PE takes a run of whole rows, unless they are so few that it takes a share of each group.
template <class Backend, class Recipe>
void quantize_groups(const Recipe& recipe, const typename Recipe::Input* values, uint8_t* codes,
                     uint8_t* scales, const MatrixShape& shape, const Groups& groups, Pe pe) {
  const bool by_rows = shape.rows >= 16 * size_t{pe.count};
  const Range mine = by_rows ? share(shape.rows, pe) : Range{0, shape.rows};
  size_t start = 0;
  for_each_group(groups, [&](size_t, Range rows) {
    const ScaleMap map(ScaleLayout::swizzled, rows.size(), ceil_div(shape.columns, grouped_block),
                       1);
    const size_t first = greater(rows.begin, mine.begin);
    const size_t end = lesser(rows.end, mine.end);
    if (first < end) {
      quantize_share(Backend{}, recipe, values + (first * shape.value_stride),
                     codes + (first * shape.code_stride), scales + start,
                     MatrixShape{end - first, shape.columns, shape.value_stride, shape.code_stride},
                     map.from_line(first - rows.begin), by_rows ? Pe{} : pe);
    }
    write_padding(Backend{}, map, scales + start, pe);
    start += map.bytes();
  });
  zero_share<Backend>(scales, {start, grouped_scale_bytes(shape, groups.count)}, pe);
}

/// A unit is 32 columns of a block's rows. Each weighs what its rows do, and belongs to the PE in
/// whose share of the whole weight it starts.
template <class Backend, class Recipe>
void quantize_groups(const Recipe& recipe, const typename Recipe::Input* values, uint8_t* codes,
                     uint8_t* scales, const NonTailShape& shape, const Groups& groups, Pe pe) {
  constexpr size_t unit = 32;
  const size_t units = ceil_div(shape.columns, unit);
  const Range mine = share(shape.length * units, pe);
  size_t written = 0;
  for_each_group(groups, [&](size_t group, Range rows) {
    const ScaleMap map(ScaleLayout::interleaved, 1, ceil_div(rows.size(), grouped_block),
                       shape.columns);
    const size_t start =
        grouped_scale_bytes({.length = rows.begin, .columns = shape.columns}, group);
    for (size_t block = 0; block < map.blocks(); ++block) {
      const size_t top = rows.begin + (block * grouped_block);
      const size_t height = lesser(grouped_block, rows.end - top);
      const auto column_at = [&](size_t weight) {
        const size_t within = greater(weight, top * units) - (top * units);
        return within >= height * units ? shape.columns
                                        : lesser(ceil_div(within, height) * unit, shape.columns);
      };
      const size_t first = column_at(mine.begin);
      const size_t count = column_at(mine.end) - first;
      if (count == 0) continue;
      quantize_share(Backend{}, recipe, values + (top * shape.value_stride) + first,
                     codes + (top * shape.code_stride) + Recipe::spec.bytes(first),
                     scales + start + map.across_lines(first, block).offset,
                     NonTailShape{1, height, 1, count, shape.value_stride, shape.code_stride}, map,
                     Pe{});
    }
    zero_share<Backend>(scales, {written, start}, pe);
    write_padding(Backend{}, map, scales + start, pe);
    written = start + map.bytes();
  });
  zero_share<Backend>(scales, {written, grouped_scale_bytes(shape, groups.count)}, pe);
}

constexpr bool is_one_matrix(const MatrixShape&) { return true; }
constexpr bool is_one_matrix(const NonTailShape& shape) {
  return shape.outer == 1 && shape.inner == 1;
}

/// What does not depend on where the groups end.
template <class Shape>
constexpr Status check_grouping(const Shape& shape, size_t groups, const MxOptions& options) {
  if (options.block_size != grouped_block) return Status::bad_block_size;
  if (options.scale_layout != grouped_layout<Shape>) return Status::bad_layout;
  // A group pads the scales by at most this product.
  const bool fits = fits_memory(groups, round_up(shape.columns, 128), 4);
  return fits && is_one_matrix(shape) ? Status::ok : Status::bad_option;
}

template <class Shape>
[[gnu::noinline]] Status check_groups(const void* values, size_t value_bytes, const uint8_t* codes,
                                      const uint8_t* scales, const Shape& shape, Format format,
                                      const Groups& groups) {
  const bool fits = groups.a_rows == nullptr && groups.d_rows == nullptr &&
                    ends_never_fall(groups) && position_count(groups) == row_count(shape);
  if (!fits) return Status::bad_option;
  return check_apart<2>([&]() MXKIT_DETAIL_INLINED {
    return Regions{codes_at(codes, shape, format),
                   array_at(scales, is_empty(shape) ? 0 : grouped_scale_bytes(shape, groups.count)),
                   values_at(values, shape, value_bytes), array_at(groups.ends, groups.count)};
  });
}

template <class Backend, class Recipe, class Shape>
Status quantize_grouped(const typename Recipe::Input* values, uint8_t* codes, uint8_t* scales,
                        const Shape& shape, const Groups& groups, const MxOptions& options, Pe pe) {
  static_assert(QuantizesMx<Backend, Recipe>);
  Status status = check_grouping(shape, groups.count, options);
  if (status == Status::ok) status = check_options(options);
  if (status == Status::ok) status = check_call(shape, Recipe::format, pe, values, codes, scales);
  if (status == Status::ok)
    status = check_groups(values, sizeof *values, codes, scales, shape, Recipe::format, groups);
  if (status != Status::ok || is_empty(shape)) return status;
  with_nearest_even([&] {
    quantize_groups<Backend>(Recipe(options), values, codes, scales,
                             with_strides(shape, Recipe::format), groups, pe);
  });
  return Status::ok;
}

}  // namespace mxkit::detail
