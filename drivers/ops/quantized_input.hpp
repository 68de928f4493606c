/// A case's quantised matrix as a `QuantizedView`.
#pragma once

#include "mxkit/detail/view_geometry.hpp"
#include "mxkit/driver_arguments.hpp"

namespace mxkit::driver {

inline Scheme read_scheme(const char* scaling, const char* format) {
  Scheme scheme{choice<Scaling>(scaling), choice<Format>(format)};
  if (scheme.scaling == Scaling::mx) scheme.block_size = size_argument("block-size");
  return scheme;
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

/// [lines, k], or [k, lines] if `nontail`. `codes` and `scales` name its inputs.
inline QuantizedView read_view(const Scheme& scheme, std::size_t lines, std::size_t k, bool nontail,
                               const char* codes, const char* scales) {
  MatrixShape rows{lines, k};
  NonTailShape strips{.length = k, .columns = lines};
  const Pitch pitch =
      nontail ? pitch_codes(strips, scheme.format) : pitch_codes(rows, scheme.format);
  QuantizedView view{.codes = input<std::uint8_t>(pitch, codes),
                     .scheme = scheme,
                     .shape = nontail ? CodeShape(strips) : CodeShape(rows)};
  if (scheme.scaling != Scaling::tensor) read_scales(view, scales);
  return view;
}

}  // namespace mxkit::driver
