/// Checking a call's arguments. Every PE gets the same answer, before anything is written.
#pragma once

#include "mxkit/capabilities.hpp"
#include "mxkit/detail/mx_geometry.hpp"
#include "mxkit/detail/regions.hpp"

namespace mxkit::detail {

template <class Shape>
constexpr bool is_empty(const Shape& shape) {
  return row_count(shape) == 0 || shape.columns == 0;
}

/// A real tensor's sizes can overflow such a `size_t`, so they are worth a check in each call.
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
constexpr bool can_meet(Pe pe) {
  return pe.index < pe.count && (pe.count == 1 || !std::is_same_v<Sync, NoSync>);
}

constexpr Status check_options(const MxOptions& options) {
  using enum ScaleLayout;
  if (!valid_block_size(options.block_size)) return Status::bad_block_size;
  const ScaleLayout layout = options.scale_layout;
  if (layout != compact && layout != interleaved && layout != dense && layout != swizzled) {
    return Status::bad_layout;
  }
  const bool in_range = options.amax_floor >= 0 && options.amax_floor <= f32_largest &&
                        options.dst_type_max >= 6 && options.dst_type_max <= 12 &&
                        options.nan_fill <= NanFill::zero;
  return in_range ? Status::ok : Status::bad_option;
}

constexpr Status check_options(const Nvfp4Options& options, float amax) {
  using enum ScaleLayout;
  const ScaleLayout layout = options.scale_layout;
  if (layout != dense && layout != swizzled && layout != padded) return Status::bad_layout;
  return amax >= 0 && options.scaling <= Nvfp4Scaling::two_d ? Status::ok : Status::bad_option;
}

MXKIT_DETAIL_INLINE constexpr Status check_scheme(const Scheme& scheme, bool nontail, float amax) {
  if (!is_known(scheme.format)) return Status::bad_option;
  if (amax != 0 && scheme.scaling != Scaling::nvfp4) return Status::bad_scaling;
  switch (scheme.scaling) {
    case Scaling::tensor:
      return supports_per_tensor(scheme.format) ? Status::ok : Status::bad_option;
    case Scaling::mx: return check_options(MxOptions{scheme.block_size, layout_of(scheme)});
    case Scaling::nvfp4:
      if (scheme.format != Format::e2m1 || nontail) break;
      return check_options({.scale_layout = layout_of(scheme)}, amax);
  }
  return Status::bad_option;
}

MXKIT_DETAIL_INLINE constexpr Status check_scheme(const QuantizedView& view) {
  const Status status = check_scheme(view.scheme, view.shape.is_nontail(), view.amax);
  if (status != Status::ok) return status;
  if (view.scheme.scaling == Scaling::tensor && view.scales != nullptr) return Status::bad_scaling;
  if (view.scale_stride == 0) return status;
  const size_t rows =
      view.shape.is_nontail() ? row_count(view.shape.nontail()) : view.shape.matrix().rows;
  if (!fits_memory(rows, view.scale_stride)) return Status::bad_option;
  return valid_scale_stride(view) ? status : Status::bad_stride;
}

/// What must not be null beside the codes.
constexpr const uint8_t* needed_scales(const QuantizedView& view) {
  return view.scheme.scaling == Scaling::tensor ? view.codes : view.scales;
}

}  // namespace mxkit::detail
