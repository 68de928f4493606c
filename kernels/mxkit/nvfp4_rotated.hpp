/// NVFP4 whose columnwise output is rotated first, to spread outliers: each 16 rows of a column go
/// through a Hadamard transform and are rounded to bf16. docs/numerics.md has the steps.
#pragma once

#include "mxkit/detail/hadamard/loop.hpp"
#include "mxkit/nvfp4_quantize.hpp"

namespace mxkit {

/// `nvfp4_amax` of the rotated tensor, with the same arguments and statuses. A number of rows that
/// is not a multiple of 16 is a `bad_option`.
template <class Backend = detail::Backend, class In, class Sync = NoSync>
[[nodiscard]] Status nvfp4_rotated_amax(const In* values, const MatrixShape& shape, float* amax,
                                        float* scratch, Pe pe = {}, Sync sync = {}) {
  if (shape.rows % detail::nvfp4_block != 0) return Status::bad_option;
  return detail::measure_amax(values, shape, amax, scratch, pe, sync,
                              [&](const MatrixShape& input) {
                                return detail::rotated_amax_of_share<Backend>(values, input, pe);
                              });
}

/// `to_nvfp4`, with the columnwise output made from the rotated tensor under `columnwise_amax`. The
/// rowwise output does not change, and may be left out.
///
/// The other arguments and the statuses are those of `to_nvfp4`. These are a `bad_option` too: a
/// number of rows that is not a multiple of 16, and no columnwise output.
template <Round M = Round::rint, class Backend = detail::Backend, class In>
Nvfp4Quantized to_nvfp4_rotated(const In* values, const float* amax, const float* columnwise_amax,
                                const Nvfp4Outputs& outputs, const MatrixShape& shape,
                                const Nvfp4Options& options = {}, Pe pe = {}) {
  const Scheme scheme = detail::nvfp4_scheme(options);
  return {detail::quantize_rotated<M, Backend>(values, amax, columnwise_amax, outputs, shape,
                                               options, pe),
          {outputs.codes, outputs.scales, scheme, shape, nvfp4_operand_scale(amax),
           detail::amax_or_zero(amax)},
          {outputs.columnwise_codes, outputs.columnwise_scales, scheme,
           detail::columnwise_shape(shape, outputs), nvfp4_operand_scale(columnwise_amax),
           detail::amax_or_zero(columnwise_amax)}};
}

}  // namespace mxkit
