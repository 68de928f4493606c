/// RVV back end: the per-tensor cast. Multiplying by the reciprocal would change some codes.
#pragma once

#include "mxkit/detail/rvv/values.hpp"

namespace mxkit::detail::rvv {

template <class In, Format F>
void cast_span(Rvv, const In* values, size_t count, float scale, Fp8<F>* codes) {
  for_each_step(count, step_of<m4>(), [&](size_t first, size_t vl) {
    store_values(codes + first, fdiv(load_values<m4>(values + first, 1, vl), scale, vl), vl);
  });
}

}  // namespace mxkit::detail::rvv
