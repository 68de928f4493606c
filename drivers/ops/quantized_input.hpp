/// A case's quantised tensor as a `QuantizedView`.
#pragma once

#include "mxkit/driver_arguments.hpp"

namespace mxkit::driver {

/// The parameters name arguments. Only tiled scaling reads `tile`.
inline Scheme read_scheme(const char* scaling, const char* format, const char* tile = "tile") {
  Scheme scheme{choice<Scaling>(scaling), choice<Format>(format)};
  const auto& spec = mxkit::detail::spec_of(scheme.scaling);
  if (spec.has_chosen_block()) scheme.block_size = size_argument("block-size");
  if (!spec.takes_block(scheme.block_size)) refuse("block-size");
  if (spec.has_tiles()) scheme.tile = tile_argument(tile);
  return scheme;
}

/// Gives a `QuantizedView` or a `PackedView` of [rows, columns] its float scales, from the input
/// `name`. The argument `type` says their type. In one of the checks their rows have gaps.
template <class View>
void read_tile_scales(View& view, std::size_t rows, std::size_t columns, const char* name,
                      const char* type = "scale-dtype") {
  const mxkit::detail::TileGrid grid(view.scheme.tile, rows, columns);
  const Pitch pitch = pitch_of(grid.down, grid.across);
  with_value_type(type, [&]<class T>() { view.tile_scales = input<T>(pitch, name); });
  view.scale_stride = stride_argument(pitch);
}

/// In the check that gives the codes gaps, the scales become a slice of a larger tensor's too.
inline void read_scales(QuantizedView& view, const char* name) {
  using namespace mxkit::detail;
  const ScaleMap map = scale_map(view);
  const NonTailShape sizes = view.shape.nontail();
  // A row of scale bytes has `depth` of them for each of the things that `scale_stride` counts.
  std::size_t depth = 1;
  Pitch pitch{};
  if (map.is_swizzled()) {
    depth = 128;
    pitch = pitch_of(map.padded_lines() / depth, depth * map.padded_blocks(), 4 * depth);
  } else if (view.shape.is_nontail()) {
    depth = layout_of(view.scheme) == ScaleLayout::interleaved ? 2 : 1;
    pitch = pitch_of(sizes.outer * map.padded_blocks() / depth, depth * sizes.inner * sizes.columns,
                     depth);
  } else {
    pitch = pitch_of(map.padded_lines(), map.padded_blocks());
  }
  view.scales = input<std::uint8_t>(pitch, name);
  view.scale_stride = stride_argument(pitch) / depth;
}

/// `codes` and `scales` name its inputs, and `scale_type` the argument for float scales' type. It
/// sets the shape's `code_stride`.
template <class Shape>
QuantizedView read_view(const Scheme& scheme, Shape&& shape, const char* codes, const char* scales,
                        const char* scale_type = "scale-dtype") {
  const auto* first = input<std::uint8_t>(pitch_codes(shape, scheme.format), codes);
  QuantizedView view{.codes = first, .scheme = scheme, .shape = shape};
  const auto& spec = mxkit::detail::spec_of(scheme.scaling);
  if (spec.has_scale_bytes()) read_scales(view, scales);
  if (spec.has_tiles())
    read_tile_scales(view, mxkit::detail::row_count(shape), shape.columns, scales, scale_type);
  return view;
}

/// [lines, k], or [k, lines] if `nontail`.
inline QuantizedView read_matrix(const Scheme& scheme, std::size_t lines, std::size_t k,
                                 bool nontail, const char* codes, const char* scales,
                                 const char* scale_type = "scale-dtype") {
  if (nontail)
    return read_view(scheme, NonTailShape{.length = k, .columns = lines}, codes, scales,
                     scale_type);
  return read_view(scheme, MatrixShape{lines, k}, codes, scales, scale_type);
}

}  // namespace mxkit::driver
