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

template <class Backend, class Recipe>
void quantize_share(Backend backend, Recipe recipe, const typename Recipe::Input* values,
                    uint8_t* codes, uint8_t* scales, MatrixShape shape, const ScaleMap& map,
                    Pe pe) {
  // A row shorter than a block is one block at any size that holds it.
  recipe.block_size = lesser(recipe.block_size, round_up(greater(shape.columns, 1), 32));
  const size_t block = recipe.block_size;
  shape = joined_rows(shape, Recipe::format, block);
  const auto piece = [&](size_t row, size_t first, size_t count) {
    uint8_t found[longest_span<typename Recipe::Input> / 32];
    quantize_span(backend, recipe, values + (row * shape.value_stride) + first,
                  codes + (row * shape.code_stride) + Recipe::spec.bytes(first), count, found);
    write_scales_along(backend, map, scales, row, first / block, found, ceil_div(count, block));
  };
  for_each_piece(shape.rows, shape.columns, block,
                 longest_span<typename Recipe::Input> / block * block, pe, piece);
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
    quantize_strip(backend, recipe, rows, strip.columns, found);
    runs_across_lines(
        map, strip.line, strip.block, strip.columns, [&](const ScaleRun& run, size_t done) {
          scatter_bytes(backend, scales + run.offset, run.stride, found + done, run.length);
        });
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
