/// Scalar back end: the largest magnitude of a span, as fp32 bits.
#pragma once

#include "mxkit/detail/scalar/elements.hpp"

namespace mxkit::detail::scalar {

template <class In, bool SkipNan>
uint32_t span_amax(Scalar, const In* values, size_t count, std::bool_constant<SkipNan>,
                   size_t stride = 1) {
  uint32_t amax = 0;
  for (size_t i = 0; i < count; ++i) {
    const float value = widen(values[i * stride]);
    if (!SkipNan || !is_nan(value)) amax = greater(amax, magnitude_of(value));
  }
  return amax;
}

}  // namespace mxkit::detail::scalar
