/// Dynamic MX quantisation: values in, element codes and one E8M0 scale a block out.
///
/// Buffers must not overlap, and need only their element's alignment. `codes` holds
/// `code_bytes(F, shape)` bytes and `scales` holds `mx_scale_bytes(shape, options)`. The bytes
/// depend on neither the PE count nor VLEN. An empty tensor writes nothing.
#pragma once

#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/mx_recipe.hpp"
#include "mxkit/detail/scalar/mx_quantize.hpp"
#if MXKIT_DETAIL_RVV
#include "mxkit/detail/rvv/mx_nontail.hpp"
#include "mxkit/detail/rvv/mx_tail.hpp"
#endif

namespace mxkit {
namespace detail {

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
  const Status status = check_mx(shape, Recipe::format, options, pe);
  if (status != Status::ok) return status;
  with_nearest_even([&] {
    const ScaleMap map = scale_map(shape, options);
    quantize_share(Backend{}, Recipe(options), values, codes, scales,
                   with_strides(shape, Recipe::format), map, pe);
    write_padding(Backend{}, map, scales, pe);
  });
  return Status::ok;
}

}  // namespace detail

/// Blocks run along the rows.
template <Format F, Rule R = Rule::ocp, Round M = Round::rint, class Convert = DefaultConvert,
          class Backend = detail::Backend, class In>
[[nodiscard]] Status mx_quantize_tail(const In* values, std::uint8_t* codes, std::uint8_t* scales,
                                      const MatrixShape& shape, const MxOptions& options = {},
                                      Pe pe = {}) {
  using Recipe = detail::MxRecipe<In, F, R, M, Convert>;
  return detail::mx_quantize<Backend, Recipe>(values, codes, scales, shape, options, pe);
}

/// Blocks run along `shape.length`.
template <Format F, Rule R = Rule::ocp, Round M = Round::rint, class Convert = DefaultConvert,
          class Backend = detail::Backend, class In>
[[nodiscard]] Status mx_quantize_nontail(const In* values, std::uint8_t* codes,
                                         std::uint8_t* scales, const NonTailShape& shape,
                                         const MxOptions& options = {}, Pe pe = {}) {
  using Recipe = detail::MxRecipe<In, F, R, M, Convert>;
  return detail::mx_quantize<Backend, Recipe>(values, codes, scales, shape, options, pe);
}

/// Quantises one staged tile of a larger tensor on the calling PE alone; the shape's type picks
/// tail or non-tail. The tile starts on a block and, for 4 bits, on an even column. Its scales come
/// out dense whatever the layout in `options`: `mx_scale_offset` says where each belongs.
template <Format F, Rule R = Rule::ocp, Round M = Round::rint, class Convert = DefaultConvert,
          class Backend = detail::Backend, class In, class Shape>
[[nodiscard]] Status mx_quantize_tile(const In* values, std::uint8_t* codes, std::uint8_t* scales,
                                      const Shape& tile, MxOptions options = {}) {
  using Recipe = detail::MxRecipe<In, F, R, M, Convert>;
  options.scale_layout = ScaleLayout::dense;
  return detail::mx_quantize<Backend, Recipe>(values, codes, scales, tile, options, Pe{});
}

}  // namespace mxkit
