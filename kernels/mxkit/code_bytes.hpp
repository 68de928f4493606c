/// The size of a tensor of codes.
#pragma once

#include "mxkit/detail/partition.hpp"

namespace mxkit {

/// Bytes to allocate for the codes of a `MatrixShape` or a `NonTailShape`. With a
/// `code_stride`, that is up to the end of the last row. It is 0 for an empty tensor.
template <class Shape>
constexpr std::size_t code_bytes(Format format, const Shape& shape) {
  const std::size_t rows = detail::row_count(shape);
  if (rows == 0 || shape.columns == 0) return 0;
  return ((rows - 1) * detail::with_strides(shape, format).code_stride) +
         detail::spec_of(format).bytes(shape.columns);
}

}  // namespace mxkit
