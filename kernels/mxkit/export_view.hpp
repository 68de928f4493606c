/// A matrix in the blob of `mxkit export`, as the kernels take it.
#pragma once

#include "mxkit/operands.hpp"

namespace mxkit {

/// `entry` is an `mxkit_export_tensor` from the blob's header, of any format version. A header of
/// version 1 needs this function for tiled tensors; a later one calls it. `blob` must be aligned
/// for floats. The view of a plain tensor has no bytes, which the kernels refuse.
///
/// It is static because each version has another struct under that one name.
template <class Entry>
static PackedView export_view(const void* blob, const Entry& entry) {
  PackedView view{};
  view.n = static_cast<std::size_t>(entry.rows);
  view.k = static_cast<std::size_t>(entry.columns);
  // A header numbers the scalings from 1, after the plain tensors.
  if (entry.scaling == 0) return view;
  const auto* const bytes = static_cast<const std::uint8_t*>(blob);
  view.bytes = bytes + entry.offset;
  view.scheme.scaling = static_cast<Scaling>(entry.scaling - 1);
  view.scheme.format = static_cast<Format>(entry.type);
  if (entry.block_size != 0) view.scheme.block_size = entry.block_size;
  view.tensor_scale = entry.tensor_scale;
  if (entry.tile_scales != 0) {
    view.scheme.tile.rows = static_cast<std::size_t>(entry.tile_rows);
    view.scheme.tile.columns = static_cast<std::size_t>(entry.tile_columns);
    view.tile_scales = reinterpret_cast<const float*>(bytes + entry.tile_scales);
  }
  if constexpr (requires { entry.packed_layout; })
    view.layout = static_cast<PackedLayout>(entry.packed_layout);
  return view;
}

}  // namespace mxkit
