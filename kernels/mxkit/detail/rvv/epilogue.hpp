/// RVV back end: from a product's sums to D.
#pragma once

#include "mxkit/detail/matmul_work.hpp"
#include "mxkit/detail/rvv/panel_rows.hpp"
#include "mxkit/detail/rvv/values.hpp"

namespace mxkit::detail::rvv {

template <class D>
uint32_t finish_sums(Rvv, const Epilogue<D>& given, const float* sums, Range rows, Range columns) {
  const Epilogue<D> epilogue = given;
  uint32_t amax = 0;
  for_each_slice(columns.end - columns.begin, [&](size_t first, size_t vl) {
    const size_t column = columns.begin + first;
    const float* sum = sums + first;
    auto largest = U32<m2>::splat(0, vl);
    for (size_t row = rows.begin; row < rows.end; ++row, sum += panel_width) {
      const size_t at = (row * epilogue.stride) + column;
      auto result = fmul(FloatRow::load(sum, vl), epilogue.sum_factor, vl);
      if (epilogue.c != nullptr) {
        result =
            fadd(result, fmul(load_values<m2>(epilogue.c + at, 1, vl), epilogue.c_factor, vl), vl);
      }
      if (epilogue.bias != nullptr)
        result = fadd(result, FloatRow::load(epilogue.bias + column, vl), vl);
      largest = max(largest, magnitude_bits(result, vl), vl);
      if constexpr (is_fp8<D>) result = fmul(result, epilogue.scale_d, vl);
      store_results(epilogue.d + at, result, vl);
    }
    amax = greater(amax, largest_lane<uint32_t>(largest, vl));
  });
  return amax;
}

}  // namespace mxkit::detail::rvv
