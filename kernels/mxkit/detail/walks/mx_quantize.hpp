/// MX quantisation: a PE's share of the tensor, in spans or strips.
#pragma once

#include "mxkit/detail/checks.hpp"
#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/mx_recipe.hpp"
#include "mxkit/detail/scalar/mx_quantize.hpp"
#if MXKIT_DETAIL_RVV
#include "mxkit/detail/rvv/mx_nontail.hpp"
#include "mxkit/detail/rvv/mx_tail.hpp"
#endif

namespace mxkit::detail {

template <class Backend, class Recipe, class In>
[[gnu::noinline]] void quantize_long_rows(const Recipe& recipe, const In* values, uint8_t* codes,
                                          uint8_t* scales, const MatrixShape& shape,
                                          const ScaleMap& map, Pe pe) {
  const size_t block = recipe.block_size;
  alignas(float) uint8_t scratch[longest_span<In> / 4];
  SpanRoom room{scratch};
  const auto piece = [&](size_t row, size_t first, size_t count) {
    write_scales_along<longest_span<In> / 32>(
        Backend{}, map, scales, row, first / block, ceil_div(count, block), [&](uint8_t* found) {
          quantize_span(Backend{}, recipe, values + (row * shape.value_stride) + first,
                        codes + (row * shape.code_stride) + Recipe::spec.bytes(first), count, found,
                        room);
        });
  };
  for_each_piece(shape.rows, shape.columns, block, longest_span<In> / block * block, pe, piece);
}

/// The elements that short rows are gathered into.
template <class In>
inline constexpr size_t gathered_span = 2048 / sizeof(In);

/// A span's set-up costs more than a short row does. So several rows are copied into one span,
/// with zeros to fill their blocks, and quantised in place.
template <class Backend, class Recipe, class In>
[[gnu::noinline]] void quantize_short_rows(const Recipe& recipe, const In* values, uint8_t* codes,
                                           uint8_t* scales, const MatrixShape& shape,
                                           const ScaleMap& map, Pe pe) {
  constexpr FormatSpec spec = Recipe::spec;
  const size_t padded = map.blocks() * recipe.block_size;
  const size_t height = gathered_span<In> / padded;
  const size_t length = spec.bytes(shape.columns);
  const Range mine = share(shape.rows, pe);
  In gathered[gathered_span<In>];
  auto* const bytes = reinterpret_cast<uint8_t*>(gathered);
  alignas(float) uint8_t scratch[gathered_span<In> / 4];
  SpanRoom room{scratch};
  for (size_t row = mine.begin; row < mine.end; row += height) {
    const size_t rows = lesser(height, mine.end - row);
    copy_rows(Backend{}, {bytes, sizeof(In) * padded, sizeof(In) * padded},
              {reinterpret_cast<const uint8_t*>(values + (row * shape.value_stride)),
               sizeof(In) * shape.value_stride, sizeof(In) * shape.columns},
              rows);
    write_scales_along<gathered_span<In> / 32>(
        Backend{}, map, scales, row, 0, rows * map.blocks(), [&](uint8_t* found) {
          quantize_span(Backend{}, recipe, gathered, bytes, rows * padded, found, room);
        });
    if (spec.packed() && shape.columns % 2 != 0) {
      // In a block with a NaN, even the filling has a code.
      for (size_t each = 0; each < rows; ++each) bytes[(each * padded / 2) + length - 1] &= 0x0F;
    }
    copy_rows(Backend{}, {codes + (row * shape.code_stride), shape.code_stride, length},
              {bytes, spec.bytes(padded), length}, rows);
  }
}

template <class Backend, class Recipe, class In>
void quantize_share(Backend, Recipe recipe, const In* values, uint8_t* codes, uint8_t* scales,
                    MatrixShape shape, const ScaleMap& map, Pe pe) {
  if (is_empty(shape)) return;
  // A row shorter than a block is one block at any size that holds it.
  recipe.block_size = lesser(recipe.block_size, round_up(shape.columns, 32));
  shape = joined_rows(shape, Recipe::format, recipe.block_size);
  if (shape.rows > pe.count && 2 * map.blocks() * recipe.block_size <= gathered_span<In>)
    return quantize_short_rows<Backend>(recipe, values, codes, scales, shape, map, pe);
  quantize_long_rows<Backend>(recipe, values, codes, scales, shape, map, pe);
}

template <class Backend, class Recipe>
void quantize_share(Backend backend, const Recipe& recipe, const typename Recipe::Input* values,
                    uint8_t* codes, uint8_t* scales, const NonTailShape& shape, const ScaleMap& map,
                    Pe pe) {
  for_each_strip(shape, recipe.block_size, pe, [&](const Strip& strip) {
    uint8_t found[widest_strip];
    const Rows<const typename Recipe::Input, uint8_t> rows{
        values + (strip.first_row * shape.value_stride) + strip.first_column,
        shape.inner * shape.value_stride,
        codes + (strip.first_row * shape.code_stride) + Recipe::spec.bytes(strip.first_column),
        shape.inner * shape.code_stride, strip.rows};
    const ScaleRun run = map.across_lines(strip.line, strip.block);
    const bool in_place = run.stride == 1 && run.length >= strip.columns;
    quantize_strip(backend, recipe, rows, strip.columns, in_place ? scales + run.offset : found);
    if (!in_place)
      write_scales_across(backend, map, scales, strip.line, strip.block, found, strip.columns);
  });
}

template <class Backend, class Recipe, class Shape>
Status mx_quantize(const typename Recipe::Input* values, uint8_t* codes, uint8_t* scales,
                   const Shape& shape, const MxOptions& options, Pe pe) {
  static_assert(QuantizesMx<Backend, Recipe>);
  Status status = check_options(options);
  if (status == Status::ok) status = check_call(shape, Recipe::format, pe, values, codes, scales);
  if (status != Status::ok) return status;
  with_nearest_even([&] {
    const ScaleMap map = scale_map(shape, options);
    quantize_share(Backend{}, Recipe(options), values, codes, scales,
                   with_strides(shape, Recipe::format), map, pe);
    write_padding(Backend{}, map, scales, pe);
  });
  return Status::ok;
}

}  // namespace mxkit::detail
