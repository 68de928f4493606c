/// Dequantising: a PE's share of the tensor, in spans or strips.
#pragma once

#include "mxkit/detail/checks.hpp"
#include "mxkit/detail/dequantize/recipe.hpp"
#include "mxkit/detail/dequantize/scalar.hpp"
#include "mxkit/detail/nvfp4/tensor_scale.hpp"

#define MXKIT_DETAIL_OPERATOR dequantize
#include "mxkit/detail/include_backend.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// What this operator needs from a back end.
template <class B, class Out, Scaling S>
concept Dequantizes =
    MovesBytes<B> && DecodesFloats<B> &&
    requires(B backend, const CodeTable& table, const uint8_t* codes, size_t count, float* factors,
             std::integral_constant<int, 4> group_log2, Out* values, const DecodeRecipe<S>& recipe,
             const MatrixShape& shape, const Fp16* scales, Repeats repeats,
             void (*general)(const uint8_t*, size_t, const uint8_t*, Out*),
             void (*body)(decltype(general))) {
      // values[i] = the value of code i times factors[i >> group_log2], which is 0, 4 or 5.
      dequantize_span(backend, group_log2, table, codes, count, factors, values);
      // factors[i] = the scale whose run has item i, for up to `most_tile_factors` items. The
      // scales may be of any value type.
      repeat_scales(backend, scales, repeats, count, factors);
      // Calls `body(decode)`, for a `decode(codes, count, a scale byte a group, values)` that gives
      // the bytes that `general` gives. It may simply be `general`.
      with_span_decoder(backend, recipe, values, shape, general, body);
    };

template <Scaling S>
TensorFactors tensor_factors(const QuantizedView& view) {
  if (!spec_of(S).has_amax || (view.amax == 0 && view.tensor_scale != 1))
    return {{view.tensor_scale, 1}};
  const float range = has_tensor_scale(view.amax) ? view.amax : nvfp4_range;
  if (opaque_quotient(nvfp4_range, range) > f32_largest ||
      largest_value<Format::e4m3> * range > f32_largest) {
    return {{1 / nvfp4_encode_scale(view.amax), 1}};
  }
  return {{range, 1 / nvfp4_range}};
}

/// Any span, through fp32.
template <class Backend, Scaling S, class Out>
[[gnu::noinline]] void dequantize_groups(const DecodeRecipe<S>& recipe, const uint8_t* codes,
                                         size_t count, const uint8_t* scales, Out* values) {
  constexpr std::integral_constant<int, group_log2_of<S>> group_log2;
  const size_t groups = ceil_div(count, 1 << group_log2);
  float factors[(longest_decoded_span >> group_log2) + spread_slack];
  decode_span(Backend{}, scale_table_of(spec_of(S).scale_type), scales, 1, groups, factors, 1);
  recipe.of_tensor.apply(Backend{}, factors, groups);
  dequantize_span(Backend{}, group_log2, *recipe.elements, codes, count, factors, values);
}

/// Calls `visit(row, first, count, codes, values)` on the PE's spans of whole units, which have up
/// to `longest` elements.
template <class Out, class Visit>
void for_each_span(const QuantizedView& from, Out* values, const MatrixShape& shape, size_t unit,
                   size_t longest, Pe pe, Visit visit) {
  const FormatSpec spec = spec_of(from.scheme.format);
  const auto piece = [&](size_t row, size_t first, size_t count) {
    visit(row, first, count, from.codes + (row * shape.code_stride) + spec.bytes(first),
          values + (row * shape.value_stride) + first);
  };
  for_each_piece(shape.rows, shape.columns, unit, longest / unit * unit, pe, piece);
}

template <class Backend, Scaling S, class Out>
void dequantize_share(const QuantizedView& from, const CodeTable& elements, Out* values,
                      const MatrixShape& shape, Pe pe) {
  constexpr size_t most_groups = longest_decoded_span >> group_log2_of<S>;
  const size_t block = block_size_of({S, from.scheme.format, from.scheme.block_size});
  const size_t groups = block >> group_log2_of<S>;
  const ScaleMap map = scale_map(from);
  const DecodeRecipe<S> recipe{from.scheme.format, &elements, tensor_factors<S>(from)};
  const MatrixShape joined = joined_rows(shape, recipe.format, block);
  const auto general = [&](const uint8_t* codes, size_t count, const uint8_t* scales, Out* to) {
    dequantize_groups<Backend>(recipe, codes, count, scales, to);
  };
  const auto body = [&](const auto& decode) {
    const auto span = [&](size_t row, size_t first, size_t count, const uint8_t* codes, Out* to) {
      const size_t blocks = blocks_in(count, block);
      uint8_t of_blocks[most_groups];
      const uint8_t* scales = read_scales_along(Backend{}, map, from.scales, row,
                                                whole_blocks(first, block), blocks, of_blocks);
      uint8_t of_groups[spec_of(S).block == short_block ? 1 : most_groups];
      if (groups != 1) {
        for (size_t group = 0; group < groups; ++group)
          copy_bytes(Backend{}, of_groups + group, groups, scales, 1, blocks);
        scales = of_groups;
      }
      decode(codes, count, scales, to);
    };
    for_each_span(from, values, joined, block, longest_decoded_span, pe, span);
  };
  with_span_decoder(Backend{}, recipe, values, joined, general, body);
}

template <class Backend, Scaling S, class Out>
void dequantize_share(const QuantizedView& from, const CodeTable& elements, Out* values,
                      const NonTailShape& shape, Pe pe) {
  const ScaleMap map = scale_map(from);
  const TensorFactors of_tensor = tensor_factors<S>(from);
  const FormatSpec spec = spec_of(from.scheme.format);
  for_each_strip(
      shape, block_size_of({S, from.scheme.format, from.scheme.block_size}), pe,
      [&](const Strip& strip) {
        float factors[widest_strip];
        runs_across_lines(
            map, strip.line, strip.block, strip.columns, [&](const ScaleRun& run, size_t done) {
              decode_span(Backend{}, scale_table_of(spec_of(S).scale_type),
                          from.scales + run.offset, run.stride, run.length, factors + done, 1);
            });
        of_tensor.apply(Backend{}, factors, strip.columns);
        for (size_t step = 0; step < strip.rows; ++step) {
          const size_t row = strip.first_row + (step * shape.inner);
          dequantize_span(Backend{}, std::integral_constant<int, 0>(), elements,
                          from.codes + (row * shape.code_stride) + spec.bytes(strip.first_column),
                          strip.columns, factors,
                          values + (row * shape.value_stride) + strip.first_column);
        }
      });
}

/// Each tile's row is a whole number of groups, or is the matrix's.
template <class Backend, int GroupLog2, class Out>
void dequantize_tiles_by_group(const QuantizedView& from, const CodeTable& elements, Out* values,
                               const MatrixShape& shape, const TileGrid& grid, Pe pe) {
  constexpr size_t longest = lesser(longest_decoded_span, most_tile_factors << GroupLog2);
  const size_t groups_a_tile = ceil_div(grid.tile_columns, 1 << GroupLog2);
  const TensorFactors of_tensor{{from.tensor_scale, 1}};
  float factors[(longest >> GroupLog2) + spread_slack];
  // The rows of a tile share their factors, which are kept if the next span lies right below.
  size_t kept_until_row = 0;
  size_t kept_column = 0;
  const auto span = [&](size_t row, size_t first, size_t count, const uint8_t* codes, Out* to) {
    if (row >= kept_until_row || first != kept_column) {
      const size_t groups = ceil_div(count, 1 << GroupLog2);
      const Repeats repeats{groups_a_tile, (first >> GroupLog2) % groups_a_tile};
      with_floats(from.tile_scales, [&](const auto* scales) {
        repeat_scales(Backend{}, scales + grid.index(row, first), repeats, groups, factors);
      });
      of_tensor.apply(Backend{}, factors, groups);
      kept_until_row = round_up(row + 1, grid.tile_rows);
      kept_column = first;
    }
    dequantize_span(Backend{}, std::integral_constant<int, GroupLog2>(), elements, codes, count,
                    factors, to);
  };
  for_each_span(from, values, shape, block_unit, longest, pe, span);
}

template <class Backend, class Out>
void dequantize_tiles(const QuantizedView& from, const CodeTable& elements, Out* values,
                      MatrixShape shape, Pe pe) {
  TileGrid grid = tile_grid(from);
  // If the tiles and their scales follow each other in memory, the matrix is one long row.
  const bool in_order =
      grid.across == 1 || (grid.tile_rows == 1 && shape.columns % grid.tile_columns == 0);
  if (in_order && grid.stride == grid.across) {
    const MatrixShape joined = joined_rows(shape, from.scheme.format, 1);
    if (joined.rows == 1) grid = {{1, grid.tile_rows * grid.tile_columns}, 1, joined.columns};
    shape = joined;
  }
  if (grid.across == 1 || grid.tile_columns % block_unit == 0) {
    constexpr int group_log2 = std::countr_zero(block_unit);
    return dequantize_tiles_by_group<Backend, group_log2>(from, elements, values, shape, grid, pe);
  }
  dequantize_tiles_by_group<Backend, 0>(from, elements, values, shape, grid, pe);
}

/// A tensor that has one scale is one tile.
inline QuantizedView as_one_tile(const QuantizedView& view) {
  return {.codes = view.codes,
          .scheme = {.scaling = Scaling::tiled, .format = view.scheme.format, .tile = {0, 0}},
          .shape = view.shape.matrix(),
          .tile_scales = &view.tensor_scale};
}

template <class Shape>
[[gnu::noinline]] Status check_dequantize_buffers(const QuantizedView& from, const void* values,
                                                  size_t value_bytes, const Shape& shape) {
  return check_apart<1>([&]() MXKIT_DETAIL_INLINED {
    return Regions{values_at(values, shape, value_bytes),
                   codes_at(from.codes, shape, from.scheme.format), scales_at(from)};
  });
}

/// For a checked scheme of the scaling `S`. `shape` is the view's own, with the values' stride.
/// Callers that know the scheme at compile time link only the tables and the loop that it needs.
template <class Backend, Scaling S, class Out, class Shape>
Status dequantize_as(const QuantizedView& from, const CodeTable& elements, Out* values,
                     const Shape& shape, Pe pe) {
  static_assert(is_value_type<Out>, "mxkit: the output must be mxkit::Bf16, mxkit::Fp16 or float");
  static_assert(Dequantizes<Backend, Out, S>);
  Status status =
      check_call(shape, from.scheme.format, pe, from.codes, needed_scales(from), values);
  if (status == Status::ok) status = check_dequantize_buffers(from, values, sizeof *values, shape);
  if (status != Status::ok) return status;
  const Shape full = with_strides(shape, from.scheme.format);
  with_nearest_even([&] {
    if constexpr (spec_of(S).has_scale_bytes()) {
      dequantize_share<Backend, S>(from, elements, values, full, pe);
    } else if constexpr (spec_of(S).has_tiles()) {
      dequantize_tiles<Backend>(from, elements, values, full, pe);
    } else {
      dequantize_tiles<Backend>(as_one_tile(from), elements, values, full, pe);
    }
  });
  return Status::ok;
}

template <class Backend, class Out>
Status dequantize_any(const QuantizedView& from, Out* values, size_t value_stride, Pe pe) {
  const Status status = check_scheme(from);
  if (status != Status::ok) return status;
  const CodeTable& elements = table_of(from.scheme.format);
  MatrixShape rows = from.shape.matrix();
  NonTailShape strips = from.shape.nontail();
  rows.value_stride = strips.value_stride = value_stride;
  return with_constant<first_of<Scaling, scaling_count>>(from.scheme.scaling, [&]<Scaling S>() {
    if constexpr (spec_of(S).has_scale_bytes() && spec_of(S).may_be_nontail) {
      if (from.shape.is_nontail())
        return dequantize_as<Backend, S>(from, elements, values, strips, pe);
    }
    return dequantize_as<Backend, S>(from, elements, values, rows, pe);
  });
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
