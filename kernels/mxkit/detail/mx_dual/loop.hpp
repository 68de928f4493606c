/// MX quantisation in both directions: a PE's share of the tensor, in patches. A patch is a strip
/// whose rows are quantised too.
#pragma once

#include "mxkit/detail/mx/loop.hpp"
#include "mxkit/detail/mx_dual/scalar.hpp"

#define MXKIT_DETAIL_OPERATOR mx_dual
#include "mxkit/detail/include_backend.hpp"

namespace mxkit::detail {

/// What this operator needs from a back end.
template <class B, class Recipe>
concept QuantizesPatches =
    QuantizesMx<B, Recipe> && requires(B backend, const Recipe& recipe, const Rows<Recipe>& rows,
                                       uint8_t* columnwise, size_t columns, PatchScales& scales) {
      // Both directions in blocks of 32. It may decline, with false and no code written.
      { quantize_patch(backend, recipe, rows, columnwise, columns, scales) } -> std::same_as<bool>;
    };

struct DualBuffers {
  uint8_t* codes;
  uint8_t* scales;
  uint8_t* columnwise_codes;  ///< Null under tiles.
  uint8_t* columnwise_scales;
};

struct DualMaps {
  ScaleMap along;
  ScaleMap down;
};

/// Rows that are shorter than this are better gathered into spans, in a pass of their own.
inline constexpr size_t narrowest_patch = 128;

template <class Backend, class Recipe>
[[gnu::noinline]] void quantize_patch_apart(const Recipe& recipe, Rows<Recipe> rows,
                                            uint8_t* columnwise, size_t columns,
                                            PatchScales& scales) {
  alignas(float) uint8_t scratch[widest_strip / 4];
  SpanRoom room{scratch};
  for (size_t row = 0; row < rows.count; ++row) {
    quantize_span(Backend{}, recipe, rows.values + (row * rows.value_stride),
                  rows.codes + (row * rows.code_stride), columns,
                  scales.of_rows + (row * ceil_div(columns, dual_block)), room);
  }
  rows.codes = columnwise;
  quantize_strip(Backend{}, recipe, rows, columns, scales.of_columns, Sharing<1>());
}

template <class Backend, class Recipe>
[[gnu::noinline]] void quantize_patches(const Recipe& recipe, const typename Recipe::Input* values,
                                        const DualBuffers& to, const NonTailShape& shape,
                                        const DualMaps& maps, Pe pe) {
  for_each_strip(shape, dual_block, pe, [&](const Strip& strip) {
    PatchScales found;
    const auto rows = rows_of<Recipe>(strip, values, to.codes, shape);
    uint8_t* const columnwise = to.columnwise_codes + (rows.codes - to.codes);
    if (!quantize_patch(Backend{}, recipe, rows, columnwise, strip.columns, found))
      quantize_patch_apart<Backend>(recipe, rows, columnwise, strip.columns, found);
    const size_t blocks = ceil_div(strip.columns, dual_block);
    write_scales_across(Backend{}, maps.down, to.columnwise_scales, strip.line, strip.block,
                        found.of_columns, strip.columns);
    write_scale_rows(Backend{}, maps.along, to.scales,
                     {strip.first_row, strip.first_row + strip.rows},
                     strip.first_column / dual_block, {found.of_rows, blocks, blocks});
  });
}

template <class Backend, class Recipe>
void quantize_squares(const Recipe& recipe, const typename Recipe::Input* values,
                      const DualBuffers& to, const NonTailShape& shape, const DualMaps& maps,
                      Pe pe) {
  for_each_strip(shape, dual_block, pe, [&](const Strip& strip) {
    uint8_t found[widest_strip];
    quantize_strip(Backend{}, recipe, rows_of<Recipe>(strip, values, to.codes, shape),
                   strip.columns, found, Sharing<dual_block>());
    write_scales_across(Backend{}, maps.down, to.columnwise_scales, strip.line, strip.block, found,
                        strip.columns);
    write_tile_scales(Backend{}, maps.along, to.scales,
                      {strip.first_row, strip.first_row + strip.rows}, strip.first_column,
                      dual_block, found, strip.columns);
  });
}

inline DualMaps dual_maps(const BatchShape& shape, const MxOptions& options) {
  return {scale_map(shape.rowwise(), options.block_size, options.scale_layout),
          scale_map(shape.columnwise(), options.block_size, options.scale_layout)};
}

[[gnu::noinline]] inline Status check_dual_buffers(const void* values, size_t value_bytes,
                                                   const DualBuffers& to, const BatchShape& shape,
                                                   Format format, const MxOptions& options) {
  const DualMaps maps = dual_maps(shape, options);
  return check_apart<4>([&]() MXKIT_DETAIL_INLINED {
    return Regions{codes_at(to.codes, shape.rowwise(), format),
                   array_at(to.scales, maps.along.bytes()),
                   codes_at(to.columnwise_codes, shape.rowwise(), format),
                   array_at(to.columnwise_scales, maps.down.bytes()),
                   values_at(values, shape.rowwise(), value_bytes)};
  });
}

template <class Backend, class Recipe, bool IsSquare>
Status quantize_dual(const typename Recipe::Input* values, const DualBuffers& to,
                     const BatchShape& shape, const MxOptions& options, Pe pe) {
  static_assert(QuantizesPatches<Backend, Recipe>);
  constexpr Format format = Recipe::format;
  if (IsSquare && options.block_size != dual_block) return Status::bad_block_size;
  Status status = check_options(options);
  if (status == Status::ok) {
    status = check_call(shape.columnwise(), format, pe, values, to.codes, to.scales,
                        IsSquare ? to.codes : to.columnwise_codes, to.columnwise_scales);
  }
  if (status == Status::ok)
    status = check_dual_buffers(values, sizeof *values, to, shape, format, options);
  if (status != Status::ok || is_empty(shape.columnwise())) return status;
  with_nearest_even([&] {
    const Recipe recipe(options);
    const DualMaps maps = dual_maps(shape, options);
    const NonTailShape down = with_strides(shape.columnwise(), format);
    if constexpr (IsSquare) {
      quantize_squares<Backend>(recipe, values, to, down, maps, pe);
    } else if (options.block_size == dual_block && shape.columns >= narrowest_patch) {
      quantize_patches<Backend>(recipe, values, to, down, maps, pe);
    } else {
      quantize_share(Backend{}, recipe, values, to.codes, to.scales,
                     with_strides(shape.rowwise(), format), maps.along, pe);
      quantize_share(Backend{}, recipe, values, to.columnwise_codes, to.columnwise_scales, down,
                     maps.down, pe);
    }
    write_padding(Backend{}, maps.along, to.scales, pe);
    write_padding(Backend{}, maps.down, to.columnwise_scales, pe);
  });
  return Status::ok;
}

}  // namespace mxkit::detail
