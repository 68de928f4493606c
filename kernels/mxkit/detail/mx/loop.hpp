/// MX quantisation: a PE's share of the tensor, in spans or strips.
#pragma once

#include "mxkit/detail/mx/scalar.hpp"
#include "mxkit/detail/short_rows.hpp"

#define MXKIT_DETAIL_OPERATOR mx
#include "mxkit/detail/include_backend.hpp"

namespace mxkit::detail {

/// What this operator needs from a back end.
template <class B, class Recipe>
concept QuantizesMx =
    MovesBytes<B> && requires(B backend, const Recipe& recipe, const typename Recipe::Input* values,
                              const Rows<Recipe>& rows, uint8_t* codes, uint8_t* scales,
                              size_t count, SpanRoom& room) {
      // Blocks along up to `longest_span` values, and a scale byte for each. The last may be short.
      // The codes may start where the values do.
      quantize_span(backend, recipe, values, codes, count, scales, room);
      // One block down each of up to `widest_strip` columns, and a scale byte for each. So many
      // neighbouring columns share theirs.
      quantize_strip(backend, recipe, rows, count, scales, Sharing<1>());
    };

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

template <class In>
inline constexpr size_t gathered_mx_span = 2048 / sizeof(In);

template <class Backend, class Recipe, class In>
void quantize_share(Backend, Recipe recipe, const In* values, uint8_t* codes, uint8_t* scales,
                    MatrixShape shape, const ScaleMap& map, Pe pe) {
  if (is_empty(shape)) return;
  // A row shorter than a block is one block at any size that holds it.
  recipe.block_size = lesser(recipe.block_size, round_up(shape.columns, 32));
  shape = joined_rows(shape, Recipe::format, recipe.block_size);
  if (are_short_rows(shape, recipe.block_size, gathered_mx_span<In>, pe)) {
    return quantize_short_rows<Backend, Recipe::format, gathered_mx_span<In>>(
        values, codes, scales, shape, recipe.block_size, map, pe,
        [&](const In* gathered, uint8_t* to, size_t count, uint8_t* found) {
          alignas(float) uint8_t scratch[gathered_mx_span<In> / 4];
          SpanRoom room{scratch};
          quantize_span(Backend{}, recipe, gathered, to, count, found, room);
        });
  }
  quantize_long_rows<Backend>(recipe, values, codes, scales, shape, map, pe);
}

template <class Recipe>
MXKIT_DETAIL_INLINE Rows<Recipe> rows_of(const Strip& strip, const typename Recipe::Input* values,
                                         uint8_t* codes, const NonTailShape& shape) {
  return {values + (strip.first_row * shape.value_stride) + strip.first_column,
          shape.inner * shape.value_stride,
          codes + (strip.first_row * shape.code_stride) + Recipe::spec.bytes(strip.first_column),
          shape.inner * shape.code_stride, strip.rows};
}

template <class Backend, class Recipe>
void quantize_share(Backend backend, const Recipe& recipe, const typename Recipe::Input* values,
                    uint8_t* codes, uint8_t* scales, const NonTailShape& shape, const ScaleMap& map,
                    Pe pe) {
  for_each_strip(shape, recipe.block_size, pe, [&](const Strip& strip) {
    uint8_t found[widest_strip];
    const auto rows = rows_of<Recipe>(strip, values, codes, shape);
    const ScaleRun run = map.across_lines(strip.line, strip.block);
    const bool in_place = run.stride == 1 && run.length >= strip.columns;
    quantize_strip(backend, recipe, rows, strip.columns, in_place ? scales + run.offset : found,
                   Sharing<1>());
    if (!in_place)
      write_scales_across(backend, map, scales, strip.line, strip.block, found, strip.columns);
  });
}

template <class Shape>
[[gnu::noinline]] Status check_mx_buffers(const void* values, size_t value_bytes,
                                          const uint8_t* codes, const uint8_t* scales,
                                          const Shape& shape, Format format,
                                          const MxOptions& options) {
  return check_apart<2>([&]() MXKIT_DETAIL_INLINED {
    return Regions{
        codes_at(codes, shape, format),
        array_at(scales, scale_map(shape, options.block_size, options.scale_layout).bytes()),
        values_at(values, shape, value_bytes)};
  });
}

template <class Backend, class Recipe, class Shape>
Status mx_quantize(const typename Recipe::Input* values, uint8_t* codes, uint8_t* scales,
                   const Shape& shape, const MxOptions& options, Pe pe) {
  static_assert(QuantizesMx<Backend, Recipe>);
  Status status = check_options(options);
  if (status == Status::ok) status = check_call(shape, Recipe::format, pe, values, codes, scales);
  if (status == Status::ok)
    status =
        check_mx_buffers(values, sizeof *values, codes, scales, shape, Recipe::format, options);
  if (status != Status::ok) return status;
  with_nearest_even([&] {
    const ScaleMap map = scale_map(shape, options.block_size, options.scale_layout);
    quantize_share(Backend{}, Recipe(options), values, codes, scales,
                   with_strides(shape, Recipe::format), map, pe);
    write_padding(Backend{}, map, scales, pe);
  });
  return Status::ok;
}

}  // namespace mxkit::detail
