/// RVV back end: the largest magnitude of a span, as fp32 bits.
#pragma once

#include "mxkit/detail/rvv/values.hpp"
#include "mxkit/detail/scalar/elements.hpp"

namespace mxkit::detail::rvv {

template <class In, bool SkipNan>
uint32_t span_amax(Rvv, const In* values, size_t count, std::bool_constant<SkipNan>) {
  using Bits = BitsOf<In>;
  constexpr int W = sizeof(In) == 2 ? m4 : m2;
  constexpr Bits magnitude = static_cast<Bits>(~0U) >> 1;
  constexpr Bits offset = SkipNan ? nan_wrapping_offset<In> : 0;
  const size_t step = lesser(step_of<W>(), count);
  auto largest = BitsVec<In, W>::splat(offset, step);
  for_each_step(count, step, [&](size_t first, size_t vl) {
    auto bits = bit_and(load_bits<W>(values + first, 1, vl), magnitude, vl);
    if constexpr (SkipNan) bits = add(bits, offset, vl);
    largest = max_keeping_tail(largest, largest, bits, vl);
  });
  if (count == 0) return 0;
  const auto amax = static_cast<Bits>(largest_lane<Bits>(largest, step) - offset);
  return bits_of(scalar::widen(std::bit_cast<In>(amax)));
}

}  // namespace mxkit::detail::rvv
