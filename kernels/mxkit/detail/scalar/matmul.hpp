/// Scalar back end: the product of decoded operands.
#pragma once

#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/matmul_plan.hpp"
#include "mxkit/detail/scalar/elements.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::scalar {

/// The products are exact, so it does not matter whether the compiler fuses them.
inline float sum_products(const Decoded& operands, size_t row, size_t column, Range ks) {
  float sum = 0;
  for (size_t k = ks.begin; k < ks.end; ++k) {
    sum += operands.a[(row * operands.k) + k] * operands.b[(k * operands.n) + column];
  }
  return sum;
}

inline float accumulate(const Decoded& operands, size_t row, size_t column) {
  if (operands.block_size == 0) return sum_products(operands, row, column, {0, operands.k});
  float sum = 0;
  for (size_t block = 0; block < operands.blocks; ++block) {
    const Range ks{block * operands.block_size,
                   lesser((block + 1) * operands.block_size, operands.k)};
    const float* scales = operands.scales + (block * (operands.m + operands.n));
    const float scale = scales[row] * scales[operands.m + column];
    sum += unfused_product(sum_products(operands, row, column, ks), scale);
  }
  return sum;
}

/// Writes those rows and columns of D, and returns the bits of their largest magnitude.
template <class D>
uint32_t multiply_panel(Scalar, const Decoded& operands, const Epilogue<D>& epilogue, Range rows,
                        Range columns) {
  uint32_t amax = 0;
  for (size_t row = rows.begin; row < rows.end; ++row) {
    for (size_t column = columns.begin; column < columns.end; ++column) {
      const size_t at = (row * epilogue.stride) + column;
      float result = unfused_product(epilogue.sum_factor, accumulate(operands, row, column));
      if (epilogue.c != nullptr)
        result += unfused_product(epilogue.c_factor, widen(epilogue.c[at]));
      if (epilogue.bias != nullptr) result += epilogue.bias[column];
      amax = greater(amax, magnitude_of(result));
      store_value(epilogue.d + at, is_fp8<D> ? result * epilogue.scale_d : result);
    }
  }
  return amax;
}

}  // namespace mxkit::detail::scalar
MXKIT_DETAIL_IEEE_END
