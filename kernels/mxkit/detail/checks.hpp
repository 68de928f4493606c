/// Checking a call's arguments. Every PE gets the same answer, before anything is written.
#pragma once

#include "mxkit/capabilities.hpp"
#include "mxkit/detail/regions.hpp"

namespace mxkit::detail {

template <class Shape>
constexpr bool is_empty(const Shape& shape) {
  return row_count(shape) == 0 || shape.columns == 0;
}

/// A real tensor's sizes can overflow a 32-bit `size_t`, so there each call checks them.
inline constexpr bool has_narrow_sizes = sizeof(size_t) < sizeof(uint64_t);

/// `buffers` may be null only if the tensor is empty.
template <class Shape, class... Pointers>
constexpr Status check_call(const Shape& shape, Format format, Pe pe, Pointers... buffers) {
  if (pe.index >= pe.count) return Status::bad_pe;
  if (has_narrow_sizes && !(is_addressable(shape, sizeof *buffers) && ...))
    return Status::bad_option;
  const Shape full = with_strides(shape, format);
  if (full.value_stride < full.columns || full.code_stride < spec_of(format).bytes(full.columns)) {
    return Status::bad_stride;
  }
  const bool present = is_empty(shape) || ((buffers != nullptr) && ...);
  return present ? Status::ok : Status::bad_option;
}

template <class Sync>
constexpr bool can_sync(Pe pe) {
  return pe.index < pe.count && (pe.count == 1 || !std::is_same_v<Sync, NoSync>);
}

/// For a scaling that has block scales.
constexpr Status check_blocks(const ScalingSpec& spec, size_t block_size, ScaleLayout layout) {
  if (!spec.takes_block(block_size)) return Status::bad_block_size;
  return spec.layouts.has(layout) ? Status::ok : Status::bad_layout;
}

MXKIT_DETAIL_INLINE constexpr Status check_scheme(const Scheme& scheme, bool nontail, float amax) {
  const ScalingSpec& spec = spec_of(scheme.scaling);
  if (!is_known(scheme.format)) return Status::bad_option;
  if (amax != 0 && !spec.has_amax) return Status::bad_scaling;
  if (!spec.formats.has(scheme.format) || (nontail && !spec.may_be_nontail))
    return Status::bad_option;
  if (spec.scale_type == ScaleType::none) return Status::ok;
  const Status status = check_blocks(spec, scheme.block_size, layout_of(scheme));
  return status != Status::ok || amax >= 0 ? status : Status::bad_option;
}

[[gnu::noinline]] constexpr Status check_tile_stride(const TileGrid& grid) {
  if (!fits_memory(grid.down, grid.stride, sizeof(float))) return Status::bad_option;
  return grid.stride >= grid.across ? Status::ok : Status::bad_stride;
}

MXKIT_DETAIL_INLINE constexpr Status check_scheme(const QuantizedView& view) {
  const Status status = check_scheme(view.scheme, view.shape.is_nontail(), view.amax);
  if (status != Status::ok) return status;
  const ScalingSpec& spec = spec_of(view.scheme.scaling);
  if ((!spec.has_scale_bytes() && view.scales != nullptr) ||
      (!spec.has_tiles() && view.tile_scales.data() != nullptr))
    return Status::bad_scaling;
  if (view.scale_stride == 0) return status;
  if (spec.has_tiles()) return check_tile_stride(tile_grid(view));
  if (!fits_memory(view.shape.matrix().rows, view.scale_stride)) return Status::bad_option;
  return !spec.has_scale_bytes() || valid_scale_stride(view) ? status : Status::bad_stride;
}

/// What must not be null beside the codes.
inline const uint8_t* needed_scales(const QuantizedView& view) {
  const ScalingSpec& spec = spec_of(view.scheme.scaling);
  if (spec.has_tiles()) return static_cast<const uint8_t*>(view.tile_scales.data());
  return spec.has_scale_bytes() ? view.scales : view.codes;
}

}  // namespace mxkit::detail
