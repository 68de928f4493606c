/// The sizes of quantised tensors, and NVFP4's tensor scale. `Shape` is `MatrixShape` for a tail
/// tensor, or `NonTailShape`.
#pragma once

#include "mxkit/detail/nvfp4/recipe.hpp"
#include "mxkit/detail/view_geometry.hpp"

namespace mxkit {

/// Bytes to allocate for the codes, up to the end of the last row. It is 0 for an empty tensor.
template <class Shape>
constexpr std::size_t code_bytes(Format format, const Shape& shape) {
  const std::size_t rows = detail::row_count(shape);
  if (rows == 0 || shape.columns == 0) return 0;
  return ((rows - 1) * detail::with_strides(shape, format).code_stride) +
         detail::spec_of(format).bytes(shape.columns);
}

/// Bytes to allocate for MX scales, padding included. It is 0 if the block size is not legal.
template <class Shape>
constexpr std::size_t mx_scale_bytes(const Shape& shape, const MxOptions& options = {}) {
  if (!detail::spec_of(Scaling::mx).takes_block(options.block_size)) return 0;
  return detail::scale_map(shape, options.block_size, options.scale_layout).bytes();
}

/// Where one MX scale byte lives. `line` is the row of a `MatrixShape`, or
/// `(outer * shape.inner + inner) * shape.columns + column` of a `NonTailShape`. `block`
/// counts along the line. Both must lie inside the tensor.
template <class Shape>
constexpr std::size_t mx_scale_offset(const Shape& shape, const MxOptions& options,
                                      std::size_t line, std::size_t block) {
  if (!detail::spec_of(Scaling::mx).takes_block(options.block_size)) return 0;
  return detail::scale_map(shape, options.block_size, options.scale_layout)
      .across_lines(line, block)
      .offset;
}

/// Bytes to allocate for NVFP4 scales, padding included. For the columnwise output, give the
/// transposed shape.
constexpr std::size_t nvfp4_scale_bytes(const MatrixShape& shape,
                                        const Nvfp4Options& options = {}) {
  return detail::scale_map(shape, detail::nvfp4_block, options.scale_layout).bytes();
}

/// How many float scales a matrix in such tiles has. It is 0 for an empty tensor.
constexpr std::size_t tile_scale_count(const MatrixShape& shape, TileShape tile = {}) {
  const detail::TileGrid grid(tile, shape.rows, shape.columns);
  return grid.down * grid.across;
}

/// The `tensor_scale` of an NVFP4 tensor, from the amax that its quantiser was given. It is 1 for a
/// null pointer, 0 or Inf.
inline float nvfp4_operand_scale(const float* amax) {
  float scale = 1;
  detail::with_nearest_even([&] { scale = detail::operand_scale(detail::amax_or_zero(amax)); });
  return scale;
}

}  // namespace mxkit
