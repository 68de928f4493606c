/// Options, sizes and the tensor scale of an NVFP4 tensor.
#pragma once

#include "mxkit/code_bytes.hpp"
#include "mxkit/detail/scale_map.hpp"

namespace mxkit {

/// One scale for each 16 elements of a row, or for each 16 x 16 tile.
enum class Nvfp4Scaling : std::uint8_t { one_d, two_d };

struct Nvfp4Options {
  Nvfp4Scaling scaling = Nvfp4Scaling::one_d;
  ScaleLayout scale_layout = ScaleLayout::padded;
  std::uint64_t seed = 0;  ///< For `Round::stochastic`.
};

namespace detail {

inline constexpr size_t nvfp4_block = 16;
/// The largest e2m1 value times the largest e4m3 scale.
inline constexpr float nvfp4_range = 2688;

constexpr ScaleMap nvfp4_scale_map(size_t rows, size_t columns, ScaleLayout layout) {
  return {layout, rows, ceil_div(columns, nvfp4_block), 1};
}

constexpr bool is_nvfp4_layout(ScaleLayout layout) {
  return layout != ScaleLayout::compact && layout != ScaleLayout::interleaved;
}

constexpr Status check_nvfp4(const MatrixShape& shape, ScaleLayout layout, const float* amax,
                             Pe pe) {
  if (!is_nvfp4_layout(layout)) return Status::bad_layout;
  if (amax != nullptr && !(*amax >= 0)) return Status::bad_option;
  return check_call(shape, Format::e2m1, pe);
}

/// Without a positive, finite amax the tensor is not scaled.
constexpr bool has_tensor_scale(const float* amax) {
  return amax != nullptr && *amax > 0 && *amax <= f32_largest;
}

inline float nvfp4_encode_scale(const float* amax) {
  return has_tensor_scale(amax) ? lesser(nvfp4_range / *amax, f32_largest) : 1;
}

}  // namespace detail

/// Bytes to allocate for the scales. The columnwise output's shape is the transposed one.
constexpr std::size_t nvfp4_scale_bytes(const MatrixShape& shape,
                                        const Nvfp4Options& options = {}) {
  return detail::nvfp4_scale_map(shape.rows, shape.columns, options.scale_layout).bytes();
}

}  // namespace mxkit
