/// Scalar back end: the per-tensor cast.
#pragma once

#include "mxkit/detail/scalar/spans.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::scalar {

template <class In, Format F>
uint32_t cast_span(Scalar, const In* values, size_t count, float scale, Fp8<F>* codes) {
  uint32_t amax = 0;
  for (size_t i = 0; i < count; ++i) {
    const float value = widen(values[i]);
    amax = greater(amax, magnitude_of(value));
    store_value(codes + i, value / scale);
  }
  return amax;
}

}  // namespace mxkit::detail::scalar
MXKIT_DETAIL_IEEE_END
