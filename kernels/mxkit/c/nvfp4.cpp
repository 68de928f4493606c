/// The C interface's NVFP4 quantisers.
#include "mxkit/c/kernels.hpp"
#include "mxkit/nvfp4_quantize.hpp"

namespace mxkit::detail::c {
namespace {

template <class In>
Status measure(const void* values, const MatrixShape& shape, float* amax, float* scratch,
               const Caller& caller) {
  return nvfp4_amax(static_cast<const In*>(values), shape, amax, scratch, caller.pe, caller);
}

template <class In, Round M>
Status quantize(const void* values, const float* amax, const Nvfp4Outputs& outputs,
                const MatrixShape& shape, const Nvfp4Options& options, Pe pe) {
  return nvfp4_quantize<M>(static_cast<const In*>(values), amax, outputs, shape, options, pe);
}

}  // namespace
}  // namespace mxkit::detail::c

using namespace mxkit;
using namespace mxkit::detail::c;

#define MXKIT_DETAIL_DEFINE(type, round)                                                     \
  const mxkit_nvfp4_kernel mxkit_detail_nvfp4_##type##_##round{type_of<type>, measure<type>, \
                                                               quantize<type, Round::round>};
MXKIT_DETAIL_NVFP4_all(MXKIT_DETAIL_DEFINE)
