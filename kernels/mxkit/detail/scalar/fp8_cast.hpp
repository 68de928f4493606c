/// Scalar back end: the per-tensor cast.
#pragma once

#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/scalar/elements.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::scalar {

template <class In, Format F>
void cast_span(Scalar, const In* values, size_t count, float scale, Fp8<F>* codes) {
  for (size_t i = 0; i < count; ++i) store_value(codes + i, widen(values[i]) / scale);
}

}  // namespace mxkit::detail::scalar
MXKIT_DETAIL_IEEE_END
