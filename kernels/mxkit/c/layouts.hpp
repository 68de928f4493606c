/// Checking the C interface's structs, and turning them into the kernels' own.
#pragma once

#include "mxkit/c/kernels.hpp"
#include "mxkit/detail/checks.hpp"
#include "mxkit/detail/nvfp4/tensor_scale.hpp"

namespace mxkit::detail::c {

static_assert(MXKIT_INT8 == static_cast<int>(Format::int8) && MXKIT_BF16 == format_count);
static_assert(MXKIT_TILED - 1 == static_cast<int>(Scaling::tiled));
static_assert(MXKIT_PANELS_OF_32 == static_cast<int>(PackedLayout::panels_of_32));
static_assert(MXKIT_SCALES_PADDED - 1 == static_cast<int>(ScaleLayout::padded));
static_assert(MXKIT_BAD_FACTOR == static_cast<int>(Status::bad_factor));

constexpr mxkit_status in_c(Status status) { return static_cast<mxkit_status>(status); }

/// Enumerators must be checked before they are narrowed.
constexpr bool is_up_to(int value, int last) { return value >= 0 && value <= last; }

constexpr bool holds_values(const mxkit_layout& layout) { return layout.type >= MXKIT_BF16; }

/// At least 1, for any `type`.
constexpr size_t bytes_of(mxkit_type type) {
  return type == MXKIT_FP32 ? 4 : type >= MXKIT_BF16 ? 2 : 1;
}

inline bool is_aligned(const void* data, mxkit_type type) {
  return reinterpret_cast<std::uintptr_t>(data) % bytes_of(type) == 0;
}

template <class... Pointers>
bool are_aligned_floats(Pointers... floats) {
  return (is_aligned(floats, MXKIT_FP32) && ...);
}

constexpr mxkit_scaling scaling_of(const mxkit_layout& layout) {
  return layout.scaling == MXKIT_SCALING_DEFAULT ? MXKIT_PER_TENSOR : layout.scaling;
}

constexpr Scheme scheme_of(const mxkit_layout& layout) {
  Scheme scheme{static_cast<Scaling>(scaling_of(layout) - 1), static_cast<Format>(layout.type)};
  if (layout.block_size != 0) scheme.block_size = layout.block_size;
  if (layout.scale_layout != MXKIT_SCALES_DEFAULT)
    scheme.scale_layout = static_cast<ScaleLayout>(layout.scale_layout - 1);
  scheme.tile = {layout.tile_rows, layout.tile_columns};
  return scheme;
}

constexpr mxkit_type tile_scale_type_of(const mxkit_layout& layout) {
  return layout.tile_scale_type == 0 ? MXKIT_FP32 : layout.tile_scale_type;
}

inline TileScales tile_scales_of(const mxkit_layout& layout, const void* scales) {
  if (layout.tile_scale_type == MXKIT_BF16) return static_cast<const Bf16*>(scales);
  if (layout.tile_scale_type == MXKIT_FP16) return static_cast<const Fp16*>(scales);
  return static_cast<const float*>(scales);
}

constexpr const ScalingSpec& scaling_spec_of(const mxkit_layout& layout) {
  return spec_of(scheme_of(layout).scaling);
}

constexpr NonTailShape sizes_of(const mxkit_layout& layout, size_t value_stride = 0) {
  return {greater(layout.outer, 1), layout.rows,  greater(layout.inner, 1),
          layout.columns,           value_stride, layout.stride};
}

constexpr MatrixShape matrix_of(const mxkit_layout& layout, size_t value_stride = 0) {
  return {layout.rows, layout.columns, value_stride, layout.stride};
}

constexpr QuantizedView view_of(const mxkit_layout& layout) {
  const bool nontail = layout.storage == MXKIT_NONTAIL;
  return {.scheme = scheme_of(layout),
          .shape = nontail ? CodeShape(sizes_of(layout)) : CodeShape(matrix_of(layout))};
}

/// For a layout whose sizes and other enumerators are legal.
constexpr Status check_tiles(const mxkit_layout& layout) {
  const mxkit_type type = tile_scale_type_of(layout);
  if (type < MXKIT_BF16 || type > MXKIT_FP32) return Status::bad_option;
  if (!scaling_spec_of(layout).has_tiles()) {
    const bool names_tiles =
        layout.tile_rows != 0 || layout.tile_columns != 0 || layout.tile_scale_type != 0;
    return names_tiles ? Status::bad_scaling : Status::ok;
  }
  return fits_memory(layout.rows, layout.columns, sizeof(float)) ? Status::ok : Status::bad_option;
}

/// A null layout is a bad one.
inline Status check_layout(const mxkit_layout* given) {
  if (given == nullptr) return Status::bad_option;
  const mxkit_layout& layout = *given;
  if (!is_up_to(layout.scale_layout, MXKIT_SCALES_PADDED) ||
      !is_up_to(layout.packed_layout, MXKIT_PANELS_OF_32))
    return Status::bad_layout;
  const bool in_range = is_up_to(layout.type, MXKIT_FP32) &&
                        is_up_to(layout.scaling, MXKIT_TILED) &&
                        is_up_to(layout.storage, MXKIT_PACKED);
  const bool has_axes = layout.storage == MXKIT_NONTAIL || (layout.outer <= 1 && layout.inner <= 1);
  const NonTailShape sizes = sizes_of(layout, holds_values(layout) ? layout.stride : 0);
  if (!in_range || !has_axes || !is_addressable(sizes, bytes_of(layout.type)))
    return Status::bad_option;
  if (layout.storage == MXKIT_PACKED && layout.scaling == MXKIT_SCALING_DEFAULT)
    return Status::bad_scaling;
  if (const Status of_tiles = check_tiles(layout); of_tiles != Status::ok) return of_tiles;
  const ScalingSpec& scaling = scaling_spec_of(layout);
  if (!scaling.has_chosen_block() && layout.block_size != 0 && layout.block_size != scaling.block)
    return Status::bad_block_size;
  if (holds_values(layout)) {
    const bool is_plain = scaling.scale_type == ScaleType::none && layout.storage == MXKIT_TAIL;
    return is_plain ? Status::ok : Status::bad_option;
  }
  const QuantizedView view = view_of(layout);
  Status status = check_scheme(view);
  // Any pointer will do.
  if (status == Status::ok) status = check_call(sizes_of(layout), view.scheme.format, {}, "");
  if (status != Status::ok || !scaling.has_scale_bytes()) return status;
  const ScaleMap scales = scale_map(view);
  return fits_memory(scales.padded_lines(), scales.padded_blocks()) ? status : Status::bad_option;
}

/// `check_layout`, which also refuses plain values and packed weights.
inline Status check_stored(const mxkit_layout* layout) {
  const Status status = check_layout(layout);
  if (status != Status::ok) return status;
  return holds_values(*layout) || layout->storage == MXKIT_PACKED ? Status::bad_option : status;
}

/// `check_stored`, and a check of the values that the kernel reads or writes.
template <class Kernel>
Status check_with_values(const Kernel* kernel, const mxkit_layout* layout, const void* values,
                         size_t value_stride) {
  const Status status = check_stored(layout);
  if (status != Status::ok) return status;
  const bool fits = kernel != nullptr && is_aligned(values, kernel->type) &&
                    is_addressable(sizes_of(*layout, value_stride), bytes_of(kernel->type));
  return fits ? status : Status::bad_option;
}

/// The pointers of a tensor whose layout is legal. The kernels never see those of its two floats,
/// so they are held apart from the outputs here.
inline Status check_scales(const mxkit_tensor& tensor, const Region& output = {},
                           const Region& workspace = {}) {
  if (!are_aligned_floats(tensor.tensor_scale, tensor.amax) ||
      !is_aligned(tensor.tile_scales, tile_scale_type_of(tensor.layout)))
    return Status::bad_option;
  const ScalingSpec& scaling = scaling_spec_of(tensor.layout);
  if ((!scaling.has_scale_bytes() && tensor.scales != nullptr) ||
      (!scaling.has_tiles() && tensor.tile_scales != nullptr) ||
      (!scaling.has_amax && amax_or_zero(tensor.amax) != 0)) {
    return Status::bad_scaling;
  }
  return check_apart<2>([&]() MXKIT_DETAIL_INLINED {
    return Regions{output, workspace, array_at(tensor.tensor_scale), array_at(tensor.amax)};
  });
}

/// This function and those below take checked arguments.
inline QuantizedView view_of(const mxkit_tensor& tensor) {
  QuantizedView view = view_of(tensor.layout);
  view.codes = static_cast<const uint8_t*>(tensor.data);
  view.scales = tensor.scales;
  view.tensor_scale = tensor.tensor_scale == nullptr ? 1 : *tensor.tensor_scale;
  view.amax = amax_or_zero(tensor.amax);
  view.scale_stride = tensor.scale_stride;
  view.tile_scales = tile_scales_of(tensor.layout, tensor.tile_scales);
  return view;
}

inline PackedView packed_view_of(const mxkit_tensor& tensor) {
  const QuantizedView codes = view_of(tensor);
  const mxkit_layout& layout = tensor.layout;
  return {codes.codes,        codes.scheme,       layout.rows,
          layout.columns,     codes.tensor_scale, codes.amax,
          codes.scale_stride, codes.tile_scales,  static_cast<PackedLayout>(layout.packed_layout)};
}

inline Operand operand_of(const mxkit_tensor& tensor) {
  const mxkit_layout& layout = tensor.layout;
  return {view_of(tensor), tensor.data, {layout.rows, layout.columns, layout.stride}};
}

constexpr Caller caller_of(const mxkit_pe* pe) {
  return pe == nullptr ? Caller{} : Caller{{pe->index, pe->count}, pe->sync, pe->context};
}

}  // namespace mxkit::detail::c
