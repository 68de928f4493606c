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

/// Scales whose rows are plain rows of bytes get gaps in the check that gives them to the codes.
inline void read_scales(QuantizedView& view, const char* name) {
  using namespace mxkit::detail;
  const ScaleMap map = scale_map(view);
  const ScaleLayout layout = layout_of(view.scheme);
  if (layout == ScaleLayout::swizzled || layout == ScaleLayout::interleaved) {
    view.scales = input<std::uint8_t>(map.bytes(), name);
    return;
  }
  const Pitch pitch = view.shape.is_nontail() ? pitch_of(map.padded_blocks(), map.padded_lines())
                                              : pitch_of(map.padded_lines(), map.padded_blocks());
  view.scales = input<std::uint8_t>(pitch, name);
  view.scale_stride = stride_argument(pitch);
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
