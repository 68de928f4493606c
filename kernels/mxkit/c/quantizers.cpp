/// The C interface's functions that quantise. They check their arguments, and hand them to a
/// kernel.
#include "mxkit/c/layouts.hpp"
#include "mxkit/mx_grouped.hpp"

using namespace mxkit;
using namespace mxkit::detail::c;

namespace {

/// What the quantisers have in common.
template <class Kernel>
Status check_quantizer(const Kernel* kernel, const void* values, size_t value_stride,
                       const mxkit_layout* to, mxkit_scaling scaling) {
  const Status status = check_with_values(kernel, to, values, value_stride);
  return status == Status::ok && scaling_of(*to) != scaling ? Status::bad_option : status;
}

/// It also fills `own`.
template <class Kernel>
Status check_mx(const Kernel* kernel, const void* values, size_t value_stride,
                const mxkit_layout* to, const mxkit_mx_options* options, MxOptions& own) {
  const Status status = check_quantizer(kernel, values, value_stride, to, MXKIT_MX);
  if (status != Status::ok) return status;
  const Scheme scheme = scheme_of(*to);
  const mxkit_mx_options given = options == nullptr ? mxkit_mx_options{} : *options;
  if (scheme.format != kernel->format || to->storage != kernel->storage ||
      !is_up_to(given.nan_fill, MXKIT_FILL_ZERO)) {
    return Status::bad_option;
  }
  own = {scheme.block_size, detail::layout_of(scheme), static_cast<NanFill>(given.nan_fill),
         given.amax_floor};
  if (given.dst_type_max != 0) own.dst_type_max = given.dst_type_max;
  return status;
}

mxkit_status quantize_both_ways(const mxkit_mx_dual_kernel* kernel, const void* values,
                                size_t value_stride, const mxkit_layout* to,
                                const mxkit_mx_dual_outputs* outputs, bool is_square,
                                const mxkit_mx_options* options, const mxkit_pe* pe) {
  MxOptions own;
  const Status status = check_mx(kernel, values, value_stride, to, options, own);
  if (status != Status::ok) return in_c(status);
  const NonTailShape sizes = sizes_of(*to, value_stride);
  if (outputs == nullptr || sizes.inner != 1) return MXKIT_BAD_OPTION;
  if ((outputs->columnwise_codes == nullptr) != is_square && !detail::is_empty(sizes))
    return MXKIT_BAD_OPTION;
  const BatchShape shape{sizes.outer, sizes.length, sizes.columns, value_stride, sizes.code_stride};
  return in_c(kernel->quantize(values, *outputs, shape, own, caller_of(pe).pe));
}

/// For a checked layout.
ScaleLayout grouped_layout_of(const mxkit_layout& to) {
  if (to.scale_layout != MXKIT_SCALES_DEFAULT) return detail::layout_of(scheme_of(to));
  return to.storage == MXKIT_TAIL ? detail::grouped_layout<MatrixShape>
                                  : detail::grouped_layout<NonTailShape>;
}

template <class Kernel>
mxkit_status measure(const Kernel* kernel, const void* values, size_t value_stride,
                     const mxkit_layout* to, float* amax, float* scratch, const mxkit_pe* pe) {
  const Status status = check_quantizer(kernel, values, value_stride, to, MXKIT_NVFP4);
  if (status != Status::ok) return in_c(status);
  if (!caller_of(pe).can_sync()) return MXKIT_BAD_PE;
  if (!are_aligned_floats(amax, scratch)) return MXKIT_BAD_OPTION;
  return in_c(kernel->measure(values, matrix_of(*to, value_stride), amax, scratch, caller_of(pe)));
}

template <class Kernel, class... Amaxes>
mxkit_status quantize_nvfp4(const Kernel* kernel, const void* values, size_t value_stride,
                            const mxkit_layout* to, const mxkit_nvfp4_outputs* outputs,
                            const mxkit_nvfp4_options* options, const mxkit_pe* pe,
                            Amaxes... amaxes) {
  const Status status = check_quantizer(kernel, values, value_stride, to, MXKIT_NVFP4);
  if (status != Status::ok) return in_c(status);
  const mxkit_nvfp4_options given = options == nullptr ? mxkit_nvfp4_options{} : *options;
  if (outputs == nullptr || !are_aligned_floats(amaxes...) ||
      !is_up_to(given.blocks, MXKIT_NVFP4_2D) ||
      !detail::fits_memory(to->columns, outputs->columnwise_stride)) {
    return MXKIT_BAD_OPTION;
  }
  const Nvfp4Outputs buffers{outputs->codes, outputs->scales, outputs->columnwise_codes,
                             outputs->columnwise_scales, outputs->columnwise_stride};
  const Nvfp4Options own{static_cast<Nvfp4Scaling>(given.blocks), detail::layout_of(scheme_of(*to)),
                         given.seed};
  return in_c(kernel->quantize(values, amaxes..., buffers, matrix_of(*to, value_stride), own,
                               caller_of(pe).pe));
}

}  // namespace

mxkit_status mxkit_mx_quantize(const mxkit_mx_kernel* kernel, const void* values,
                               size_t value_stride, const mxkit_layout* to, uint8_t* codes,
                               uint8_t* scales, const mxkit_mx_options* options,
                               const mxkit_pe* pe) {
  MxOptions own;
  const Status status = check_mx(kernel, values, value_stride, to, options, own);
  if (status != Status::ok) return in_c(status);
  return in_c(
      kernel->quantize(values, codes, scales, sizes_of(*to, value_stride), own, caller_of(pe).pe));
}

mxkit_status mxkit_mx_quantize_dual(const mxkit_mx_dual_kernel* kernel, const void* values,
                                    size_t value_stride, const mxkit_layout* to,
                                    const mxkit_mx_dual_outputs* outputs,
                                    const mxkit_mx_options* options, const mxkit_pe* pe) {
  return quantize_both_ways(kernel, values, value_stride, to, outputs, false, options, pe);
}

mxkit_status mxkit_mx_quantize_square(const mxkit_mx_dual_kernel* kernel, const void* values,
                                      size_t value_stride, const mxkit_layout* to,
                                      const mxkit_mx_dual_outputs* outputs,
                                      const mxkit_mx_options* options, const mxkit_pe* pe) {
  return quantize_both_ways(kernel, values, value_stride, to, outputs, true, options, pe);
}

size_t mxkit_mx_grouped_scale_bytes(const mxkit_layout* to, size_t group_count) {
  if (check_stored(to) != Status::ok || scaling_of(*to) != MXKIT_MX) return 0;
  const MxOptions options{scheme_of(*to).block_size, grouped_layout_of(*to)};
  const auto bytes = [&](const auto& shape) {
    const bool is_legal = detail::check_grouping(shape, group_count, options) == Status::ok;
    return is_legal ? mx_grouped_scale_bytes(shape, group_count) : 0;
  };
  return to->storage == MXKIT_TAIL ? bytes(matrix_of(*to)) : bytes(sizes_of(*to));
}

mxkit_status mxkit_mx_quantize_grouped(const mxkit_mx_grouped_kernel* kernel, const void* values,
                                       size_t value_stride, const mxkit_layout* to,
                                       const uint32_t* ends, size_t group_count, uint8_t* codes,
                                       uint8_t* scales, const mxkit_mx_options* options,
                                       const mxkit_pe* pe) {
  MxOptions own;
  const Status status = check_mx(kernel, values, value_stride, to, options, own);
  if (status != Status::ok) return in_c(status);
  if (!is_aligned(ends, MXKIT_FP32)) return MXKIT_BAD_OPTION;
  own.scale_layout = grouped_layout_of(*to);
  return in_c(kernel->quantize(values, codes, scales, sizes_of(*to, value_stride),
                               {ends, group_count}, own, caller_of(pe).pe));
}

mxkit_status mxkit_nvfp4_amax(const mxkit_nvfp4_kernel* kernel, const void* values,
                              size_t value_stride, const mxkit_layout* to, float* amax,
                              float* scratch, const mxkit_pe* pe) {
  return measure(kernel, values, value_stride, to, amax, scratch, pe);
}

mxkit_status mxkit_nvfp4_rotated_amax(const mxkit_nvfp4_rotated_kernel* kernel, const void* values,
                                      size_t value_stride, const mxkit_layout* to, float* amax,
                                      float* scratch, const mxkit_pe* pe) {
  return measure(kernel, values, value_stride, to, amax, scratch, pe);
}

mxkit_status mxkit_nvfp4_quantize(const mxkit_nvfp4_kernel* kernel, const void* values,
                                  size_t value_stride, const float* amax, const mxkit_layout* to,
                                  const mxkit_nvfp4_outputs* outputs,
                                  const mxkit_nvfp4_options* options, const mxkit_pe* pe) {
  return quantize_nvfp4(kernel, values, value_stride, to, outputs, options, pe, amax);
}

mxkit_status mxkit_nvfp4_quantize_rotated(const mxkit_nvfp4_rotated_kernel* kernel,
                                          const void* values, size_t value_stride,
                                          const float* amax, const float* columnwise_amax,
                                          const mxkit_layout* to,
                                          const mxkit_nvfp4_outputs* outputs,
                                          const mxkit_nvfp4_options* options, const mxkit_pe* pe) {
  return quantize_nvfp4(kernel, values, value_stride, to, outputs, options, pe, amax,
                        columnwise_amax);
}

mxkit_status mxkit_fp8_cast(const mxkit_fp8_kernel* kernel, const void* values, size_t value_stride,
                            const mxkit_layout* to, uint8_t* codes, const mxkit_fp8_state* state,
                            float* scratch, const mxkit_pe* pe) {
  const Status status = check_quantizer(kernel, values, value_stride, to, MXKIT_PER_TENSOR);
  if (status != Status::ok) return in_c(status);
  if (!caller_of(pe).can_sync()) return MXKIT_BAD_PE;
  if (state == nullptr || scheme_of(*to).format != kernel->format || to->storage != MXKIT_TAIL)
    return MXKIT_BAD_OPTION;
  if (!detail::fits_memory(state->history_length, sizeof(float)) ||
      !are_aligned_floats(state->scale, state->history, state->next_scale, state->next_history,
                          scratch)) {
    return MXKIT_BAD_OPTION;
  }
  const Fp8State own{state->scale, state->history, state->next_scale, state->next_history,
                     state->history_length};
  return in_c(
      kernel->cast(values, codes, matrix_of(*to, value_stride), own, scratch, caller_of(pe)));
}

mxkit_status mxkit_tiled_quantize(const mxkit_tiled_kernel* kernel, const void* values,
                                  size_t value_stride, const mxkit_layout* to, uint8_t* codes,
                                  void* scales, const mxkit_pe* pe) {
  const Status status = check_quantizer(kernel, values, value_stride, to, MXKIT_TILED);
  if (status != Status::ok) return in_c(status);
  const Scheme scheme = scheme_of(*to);
  const mxkit_type scale_type = tile_scale_type_of(*to);
  if (scheme.format != kernel->format || !is_aligned(scales, scale_type)) return MXKIT_BAD_OPTION;
  return in_c(kernel->quantize(values, codes, scales, scale_type, matrix_of(*to, value_stride),
                               scheme.tile, caller_of(pe).pe));
}
