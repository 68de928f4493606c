/// NVFP4 quantise-and-transpose: e2m1 elements, an e4m3 scale for every 16, one fp32 tensor scale.
#pragma once

#include "mxkit/detail/nvfp4/loop.hpp"
#include "mxkit/sizes.hpp"

namespace mxkit {

/// Measures the tensor's largest magnitude, skipping NaN.
///
/// - `values`: `Bf16`, `Fp16` or `float`, with rows `shape.value_stride` apart.
/// - `amax`: gets the result. It is ready when the call returns, on any PE.
/// - `scratch`: room for one float a PE, shared by all.
/// - `pe`, `sync`: the caller, and a barrier across all PEs. Every PE makes the same call.
///
/// An empty tensor writes nothing. Returns `ok`, or:
/// - `bad_pe`: `pe.index` is not below `pe.count`, or several PEs have no `sync`.
/// - `bad_option`: a pointer is null.
/// - `bad_overlap`: two of the buffers share a byte.
/// - `bad_stride`: the stride is shorter than a row.
template <class Backend = detail::Backend, class In, class Sync = NoSync>
[[nodiscard]] Status nvfp4_amax(const In* values, const MatrixShape& shape, float* amax,
                                float* scratch, Pe pe = {}, Sync sync = {}) {
  return detail::measure_amax(values, shape, amax, scratch, pe, sync,
                              [&](const MatrixShape& input) {
                                return detail::amax_of_share(Backend{}, values, input, pe);
                              });
}

/// What `to_nvfp4` returns. A view means nothing unless `status` is `ok` and it was asked for.
struct [[nodiscard]] Nvfp4Quantized {
  Status status;
  QuantizedView rowwise;
  QuantizedView columnwise;  ///< A tail tensor too: [columns, rows].
};

/// Quantises `values`, its transpose or both. `M` is `Round::rint` or `Round::stochastic`.
///
/// - `values`: `Bf16`, `Fp16` or `float`, with rows `shape.value_stride` apart.
/// - `amax`: the tensor's largest magnitude. Null, 0 and Inf all mean a tensor scale of 1.
/// - `outputs`: for each that is wanted, room for `code_bytes(Format::e2m1, its shape)` and
///   `nvfp4_scale_bytes(its shape, options)` bytes. Padding is written as 0.
/// - `pe`: the caller. Every PE makes the same call, writes its own share, and does not wait; the
///   views are whole once all have returned.
///
/// An empty tensor writes nothing. The status is `ok`, or:
/// - `bad_layout`: `options.scale_layout` is not `padded`, `dense` or `swizzled`.
/// - `bad_option`: `*amax` is negative or NaN, `options.scaling` is out of range, `values` is null,
///   an output has codes and no scales, or neither output has codes.
/// - `bad_overlap`: an output shares a byte with another buffer.
/// - `bad_pe`: `pe.index` is not below `pe.count`.
/// - `bad_stride`: a stride is shorter than its row.
template <Round M = Round::rint, class Backend = detail::Backend, class In>
Nvfp4Quantized to_nvfp4(const In* values, const float* amax, const Nvfp4Outputs& outputs,
                        const MatrixShape& shape, const Nvfp4Options& options = {}, Pe pe = {}) {
  const float largest = detail::amax_or_zero(amax);
  const float scale = nvfp4_operand_scale(amax);
  const Scheme scheme = detail::nvfp4_scheme(options);
  return {detail::quantize_both<M, Backend>(values, amax, outputs, shape, options, pe),
          {outputs.codes, outputs.scales, scheme, shape, scale, largest},
          {outputs.columnwise_codes, outputs.columnwise_scales, scheme,
           detail::columnwise_shape(shape, outputs), scale, largest}};
}

/// `to_nvfp4`, for callers that need no view. Its arguments, preconditions and statuses are those
/// above.
template <Round M = Round::rint, class Backend = detail::Backend, class In>
[[nodiscard]] Status nvfp4_quantize(const In* values, const float* amax,
                                    const Nvfp4Outputs& outputs, const MatrixShape& shape,
                                    const Nvfp4Options& options = {}, Pe pe = {}) {
  return to_nvfp4<M, Backend>(values, amax, outputs, shape, options, pe).status;
}

}  // namespace mxkit
