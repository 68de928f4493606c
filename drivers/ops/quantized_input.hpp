/// A case's quantised tensor as a `QuantizedView`, or several of one shape as a `Stack` of them.
#pragma once

#include "mxkit/driver_arguments.hpp"
#include "mxkit/operands.hpp"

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

/// Views whose codes follow each other in one input, and whose scales do in another.
template <class View>
struct Stack {
  View first;
  /// Elements of those inputs from one view to the next.
  std::size_t code_step = 0;
  std::size_t scale_step = 0;

  View operator[](std::size_t index) const {
    View view = first;
    if constexpr (std::is_same_v<View, PackedView>) {
      view.bytes += index * code_step;
    } else {
      view.codes += index * code_step;
      if (view.scales != nullptr) view.scales += index * scale_step;
    }
    if (view.tile_scales.data() != nullptr) {
      view.tile_scales = mxkit::detail::with_floats(view.tile_scales, [&](const auto* floats) {
        return TileScales(floats + (index * scale_step));
      });
    }
    return view;
  }
};

/// An input of `count` matrices of this pitch.
template <class T>
const T* stacked_input(const Pitch& pitch, std::size_t count, const char* name) {
  detail::check_addressable(mxkit::detail::fits_memory(count, pitch.rows));
  return input<T>({count * pitch.rows, pitch.columns, pitch.stride}, name);
}

/// Gives a `QuantizedView` or a `PackedView` of [rows, columns] its float scales, from the input
/// `name`. The argument `type` says their type. In one of the checks their rows have gaps. The
/// input has the scales of `count` such views, and the result is the step between them.
template <class View>
std::size_t read_tile_scales(View& view, std::size_t rows, std::size_t columns, const char* name,
                             const char* type = "scale-dtype", std::size_t count = 1) {
  const mxkit::detail::TileGrid grid(view.scheme.tile, rows, columns);
  const Pitch pitch = pitch_of(grid.down, grid.across);
  with_value_type(type,
                  [&]<class T>() { view.tile_scales = stacked_input<T>(pitch, count, name); });
  view.scale_stride = stride_argument(pitch);
  return pitch.rows * pitch.stride;
}

/// Likewise for scale bytes. In that check they are a slice of a larger tensor's.
inline std::size_t read_scales(QuantizedView& view, const char* name, std::size_t count = 1) {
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
  view.scales = stacked_input<std::uint8_t>(pitch, count, name);
  view.scale_stride = stride_argument(pitch) / depth;
  return pitch.rows * pitch.stride;
}

/// The inputs of a quantised tensor, and the argument that says the type of float scales.
struct InputNames {
  const char* codes;
  const char* scales;
  const char* scale_type = "scale-dtype";
};

/// It sets the shape's `code_stride`.
template <class Shape>
Stack<QuantizedView> read_views(const Scheme& scheme, Shape&& shape, const InputNames& names,
                                std::size_t count) {
  const Pitch pitch = pitch_codes(shape, scheme.format);
  const auto* codes = stacked_input<std::uint8_t>(pitch, count, names.codes);
  Stack<QuantizedView> stack{{.codes = codes, .scheme = scheme, .shape = shape},
                             pitch.rows * pitch.stride};
  const auto& spec = mxkit::detail::spec_of(scheme.scaling);
  if (spec.has_scale_bytes()) stack.scale_step = read_scales(stack.first, names.scales, count);
  if (spec.has_tiles()) {
    stack.scale_step = read_tile_scales(stack.first, mxkit::detail::row_count(shape), shape.columns,
                                        names.scales, names.scale_type, count);
  }
  return stack;
}

template <class Shape>
QuantizedView read_view(const Scheme& scheme, Shape&& shape, const char* codes,
                        const char* scales) {
  return read_views(scheme, shape, {codes, scales}, 1).first;
}

/// Each is [lines, k], or [k, lines] if `nontail`.
inline Stack<QuantizedView> read_matrices(const Scheme& scheme, std::size_t lines, std::size_t k,
                                          bool nontail, const InputNames& names,
                                          std::size_t count) {
  if (nontail) return read_views(scheme, NonTailShape{.length = k, .columns = lines}, names, count);
  return read_views(scheme, MatrixShape{lines, k}, names, count);
}

inline QuantizedView read_matrix(const Scheme& scheme, std::size_t lines, std::size_t k,
                                 bool nontail, const char* codes, const char* scales) {
  return read_matrices(scheme, lines, k, nontail, {codes, scales}, 1).first;
}

}  // namespace mxkit::driver
