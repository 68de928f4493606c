/// The C interface's functions, but for those of quantizers.cpp and products.cpp. They check their
/// arguments, and hand them to a kernel.
#include "mxkit/c/layouts.hpp"
#include "mxkit/pack.hpp"
#include "mxkit/unpack.hpp"

using namespace mxkit;
using namespace mxkit::detail::c;

namespace {

/// The layout and the pointers of what `mxkit_unpack` reads.
Status check_packed(const mxkit_tensor* weights, const mxkit_lookup* lookup) {
  if (weights == nullptr) return Status::bad_option;
  const mxkit_layout& layout = weights->layout;
  const Status status = check_layout(&layout);
  if (status != Status::ok) return status;
  const bool is_empty = layout.rows == 0 || layout.columns == 0;
  if (layout.storage != MXKIT_PACKED || (mxkit_packed_bytes(&layout) == 0 && !is_empty))
    return Status::bad_option;
  if (lookup != nullptr &&
      (!is_aligned(lookup->rows, MXKIT_FP32) ||
       !detail::fits_memory(lookup->count, detail::greater(layout.columns, 1), sizeof(float)))) {
    return Status::bad_option;
  }
  return check_scales(*weights);
}

/// For a checked layout.
bool has_gguf_scheme(const mxkit_layout& layout) {
  return layout.storage != MXKIT_NONTAIL && detail::has_gguf_blocks(scheme_of(layout));
}

/// `view` is what was unpacked of the weights.
mxkit_tensor unpacked_tensor(const mxkit_tensor& weights, const QuantizedView& view) {
  mxkit_tensor tensor = weights;
  tensor.layout.rows = view.shape.matrix().rows;
  tensor.layout.storage = MXKIT_TAIL;
  tensor.layout.stride = view.shape.matrix().code_stride;
  tensor.layout.scale_layout = MXKIT_SCALES_DENSE;
  tensor.layout.tile_rows = view.scheme.tile.rows;
  tensor.data = view.codes;
  tensor.scales = view.scales;
  tensor.scale_stride = 0;
  tensor.tile_scales = view.tile_scales.data();
  return tensor;
}

}  // namespace

const char* mxkit_describe(mxkit_status status) {
  return describe(static_cast<Status>(is_up_to(status, MXKIT_BAD_FACTOR) ? status : UINT8_MAX));
}

size_t mxkit_code_bytes(const mxkit_layout* layout) {
  if (check_stored(layout) != Status::ok) return 0;
  return code_bytes(scheme_of(*layout).format, sizes_of(*layout));
}

size_t mxkit_scale_bytes(const mxkit_layout* layout) {
  if (check_stored(layout) != Status::ok) return 0;
  if (scaling_spec_of(*layout).has_tiles()) return mxkit_unpacked_scale_bytes(layout, nullptr);
  if (!scaling_spec_of(*layout).has_scale_bytes()) return 0;
  return detail::scale_map(view_of(*layout)).bytes();
}

size_t mxkit_packed_bytes(const mxkit_layout* weights) {
  if (check_layout(weights) != Status::ok || holds_values(*weights)) return 0;
  if (weights->outer > 1 || weights->inner > 1) return 0;
  const QuantizedView view = view_of(*weights);
  const size_t lines = detail::round_up(detail::lines_of(view), detail::panel_width);
  return detail::fits_memory(lines, detail::round_up(detail::k_of(view), 32)) ? packed_bytes(view)
                                                                              : 0;
}

size_t mxkit_gguf_row_bytes(const mxkit_layout* weights) {
  if (check_layout(weights) != Status::ok || !has_gguf_scheme(*weights)) return 0;
  return gguf_row_bytes(scheme_of(*weights).scaling, weights->columns);
}

size_t mxkit_unpacked_scale_bytes(const mxkit_layout* weights, const mxkit_lookup* lookup) {
  if (check_layout(weights) != Status::ok || weights->storage == MXKIT_NONTAIL) return 0;
  mxkit_tensor tensor{};
  tensor.layout = *weights;
  if (lookup == nullptr) return unpacked_scale_bytes(packed_view_of(tensor));
  if (!detail::fits_memory(lookup->count, weights->columns, sizeof(float))) return 0;
  return unpacked_scale_bytes(packed_view_of(tensor), {nullptr, lookup->count});
}

mxkit_status mxkit_dequantize(const mxkit_dequantize_kernel* kernel, const mxkit_tensor* from,
                              void* values, size_t value_stride, const mxkit_pe* pe) {
  if (from == nullptr) return MXKIT_BAD_OPTION;
  Status status = check_with_values(kernel, &from->layout, values, value_stride);
  if (status != Status::ok) return in_c(status);
  const NonTailShape sizes = sizes_of(from->layout, value_stride);
  status = check_scales(*from, detail::values_at(values, sizes, bytes_of(kernel->type)));
  if (status != Status::ok) return in_c(status);
  return in_c(kernel->dequantize(view_of(*from), values, value_stride, caller_of(pe).pe));
}

mxkit_status mxkit_pack(const mxkit_tensor* weights, uint8_t* bytes, const mxkit_pe* pe) {
  if (weights == nullptr) return MXKIT_BAD_OPTION;
  Status status = check_stored(&weights->layout);
  if (status == Status::ok) status = check_scales(*weights);
  if (status != Status::ok) return in_c(status);
  const QuantizedView view = view_of(*weights);
  if (mxkit_packed_bytes(&weights->layout) == 0 && !detail::is_empty(view.shape.matrix()))
    return MXKIT_BAD_OPTION;
  return in_c(pack(view, bytes, caller_of(pe).pe).status);
}

mxkit_status mxkit_pack_gguf(const mxkit_layout* weights, const uint8_t* blocks, uint8_t* bytes,
                             const mxkit_pe* pe) {
  const Status status = check_stored(weights);
  if (status != Status::ok) return in_c(status);
  if (!has_gguf_scheme(*weights)) return MXKIT_BAD_OPTION;
  const GgufView view{blocks, scheme_of(*weights).scaling, weights->rows, weights->columns,
                      weights->stride};
  return in_c(pack(view, bytes, caller_of(pe).pe).status);
}

mxkit_status mxkit_unpack(const mxkit_tensor* weights, const mxkit_lookup* lookup, uint8_t* codes,
                          size_t code_stride, void* scales, mxkit_tensor* result,
                          const mxkit_pe* pe) {
  Status status = check_packed(weights, lookup);
  if (status != Status::ok) return in_c(status);
  const PackedView view = packed_view_of(*weights);
  const MatrixShape shape{lookup == nullptr ? view.n : lookup->count, view.k, 0, code_stride};
  if (!detail::is_addressable(shape, 1)) return MXKIT_BAD_OPTION;
  status = check_scales(*weights, detail::codes_at(codes, shape, view.scheme.format),
                        detail::array_at(static_cast<const uint8_t*>(scales),
                                         mxkit_unpacked_scale_bytes(&weights->layout, lookup)));
  if (status != Status::ok) return in_c(status);
  const Pe own = caller_of(pe).pe;
  const Quantized made = lookup == nullptr ? unpack(view, codes, scales, code_stride, own)
                                           : unpack(view, Lookup{lookup->rows, lookup->count},
                                                    codes, scales, code_stride, own);
  if (made.status == Status::ok && result != nullptr)
    *result = unpacked_tensor(*weights, made.view);
  return in_c(made.status);
}

mxkit_status mxkit_unpack_gguf(const mxkit_tensor* weights, const mxkit_lookup* lookup,
                               uint8_t* blocks, size_t stride, const mxkit_pe* pe) {
  const Status status = check_packed(weights, lookup);
  if (status != Status::ok) return in_c(status);
  const PackedView view = packed_view_of(*weights);
  const Pe own = caller_of(pe).pe;
  if (lookup == nullptr) return in_c(unpack_gguf(view, blocks, stride, own));
  return in_c(unpack_gguf(view, Lookup{lookup->rows, lookup->count}, blocks, stride, own));
}
