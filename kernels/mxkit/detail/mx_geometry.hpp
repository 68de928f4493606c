/// How an MX tensor is cut into blocks, spans and strips.
#pragma once

#include "mxkit/detail/scale_map.hpp"
#include "mxkit/options.hpp"

namespace mxkit::detail {

constexpr bool valid_block_size(size_t size) { return size != 0 && size % 32 == 0 && size <= 1024; }

constexpr size_t block_count(size_t length, const MxOptions& options) {
  return valid_block_size(options.block_size) ? ceil_div(length, options.block_size) : 0;
}
constexpr ScaleMap scale_map(const MatrixShape& shape, const MxOptions& options) {
  return {options.scale_layout, shape.rows, block_count(shape.columns, options), 1};
}
constexpr ScaleMap scale_map(const NonTailShape& shape, const MxOptions& options) {
  return {options.scale_layout, shape.outer, block_count(shape.length, options),
          shape.inner * shape.columns};
}

}  // namespace mxkit::detail
