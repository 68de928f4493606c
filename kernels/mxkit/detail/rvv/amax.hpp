/// RVV back end: the largest magnitude of a span, as fp32 bits.
#pragma once

#include "mxkit/detail/rvv/maxima.hpp"

namespace mxkit::detail::rvv {

/// For a span that is not empty.
template <bool SkipNan, class In>
BitsOf<In> largest_magnitude(const In* values, size_t count) {
  using Bits = BitsOf<In>;
  constexpr int W = sizeof(In) == 2 ? m4 : m2;
  constexpr Bits offset = SkipNan ? nan_wrapping_offset<In> : 0;
  const size_t step = lesser(step_of<W>(), count);
  auto largest = BitsVec<In, W>::splat(offset, step);
  for_each_step(count, step, [&](size_t first, size_t vl) {
    auto bits = bit_and(load_bits<W>(values + first, 1, vl), magnitude_mask<In>, vl);
    if constexpr (SkipNan) bits = add(bits, offset, vl);
    largest = max_keeping_tail(largest, largest, bits, vl);
  });
  return static_cast<Bits>(largest_lane<Bits>(largest, step) - offset);
}

/// A long span is first folded into one row of column maxima, which is cheaper but skips no NaN.
template <class In, bool SkipNan>
uint32_t span_amax(Rvv, const In* values, size_t count, std::bool_constant<SkipNan>) {
  BitsOf<In> amax = 0;
  if constexpr (SkipNan) {
    constexpr size_t width = 256 / sizeof(In);
    constexpr size_t fewest_rows = 8;
    constexpr size_t most_rows = 32;
    while (count >= fewest_rows * width) {
      const size_t rows = lesser(count / width, most_rows);
      In maxima[width];
      measure_columns(values, width, rows, width, maxima);
      BitsOf<In> found = largest_magnitude<false>(maxima, width);
      if (found > infinity_bits<In>) found = largest_magnitude<true>(values, rows * width);
      amax = greater(amax, found);
      values += rows * width;
      count -= rows * width;
    }
  }
  if (count != 0) amax = greater(amax, largest_magnitude<SkipNan>(values, count));
  return bits_of(scalar::widen(std::bit_cast<In>(amax)));
}

}  // namespace mxkit::detail::rvv
