/// The sizes and the tensor scale of an NVFP4 tensor.
#pragma once

#include "mxkit/code_bytes.hpp"
#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/nvfp4/tensor_scale.hpp"

namespace mxkit {

/// Bytes to allocate for the scales, padding included. For the columnwise output, give the
/// transposed shape.
constexpr std::size_t nvfp4_scale_bytes(const MatrixShape& shape,
                                        const Nvfp4Options& options = {}) {
  return detail::nvfp4_scale_map(shape.rows, shape.columns, options.scale_layout).bytes();
}

/// The `tensor_scale` of an NVFP4 tensor, from the amax that its quantiser was given. It is 1 for a
/// null pointer, 0 or Inf.
inline float nvfp4_operand_scale(const float* amax) {
  float scale = 1;
  detail::with_nearest_even([&] { scale = detail::operand_scale(detail::amax_or_zero(amax)); });
  return scale;
}

}  // namespace mxkit
