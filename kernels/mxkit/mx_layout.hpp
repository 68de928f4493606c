/// The sizes of an MX tensor. `Shape` is `MatrixShape` for a tail tensor, or `NonTailShape`.
#pragma once

#include "mxkit/code_bytes.hpp"
#include "mxkit/detail/mx_geometry.hpp"

namespace mxkit {

/// Bytes to allocate for the scales, padding included. It is 0 if the block size is not legal.
template <class Shape>
constexpr std::size_t mx_scale_bytes(const Shape& shape, const MxOptions& options = {}) {
  return detail::scale_map(shape, options).bytes();
}

/// Where one scale byte lives. `line` is the row of a `MatrixShape`, or
/// `(outer * shape.inner + inner) * shape.columns + column` of a `NonTailShape`. `block`
/// counts along the line. Both must lie inside the tensor.
template <class Shape>
constexpr std::size_t mx_scale_offset(const Shape& shape, const MxOptions& options,
                                      std::size_t line, std::size_t block) {
  return detail::scale_map(shape, options).across_lines(line, block).offset;
}

}  // namespace mxkit
