/// The C interface's per-tensor casts.
#include "mxkit/c/kernels.hpp"
#include "mxkit/fp8_delayed.hpp"

namespace mxkit::detail::c {
namespace {

template <class In, Format F>
Status cast(const void* values, uint8_t* codes, const MatrixShape& shape, const Fp8State& state,
            float* scratch, const Caller& caller) {
  return fp8_cast<F>(static_cast<const In*>(values), codes, shape, state, scratch, caller.pe,
                     caller);
}

}  // namespace
}  // namespace mxkit::detail::c

using namespace mxkit;
using namespace mxkit::detail::c;

#define MXKIT_DETAIL_DEFINE(type, format)                                                  \
  const mxkit_fp8_kernel mxkit_detail_fp8_##type##_##format{type_of<type>, Format::format, \
                                                            cast<type, Format::format>};
MXKIT_DETAIL_FP8_all(MXKIT_DETAIL_DEFINE)
