/// NVFP4's tensor scale, which comes from the tensor's amax.
#pragma once

#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/partition.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

inline constexpr float nvfp4_range = largest_value<Format::e2m1> * largest_value<Format::e4m3>;

/// A null amax counts as 0: both leave the tensor unscaled.
constexpr float amax_or_zero(const float* amax) { return amax == nullptr ? 0 : *amax; }

constexpr bool has_tensor_scale(float amax) { return amax > 0 && amax <= f32_largest; }

inline float operand_scale(float amax) {
  return has_tensor_scale(amax) ? amax * (1 / nvfp4_range) : 1;
}

inline float nvfp4_encode_scale(float amax) {
  return has_tensor_scale(amax) ? lesser(opaque_quotient(nvfp4_range, amax), f32_largest) : 1;
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
