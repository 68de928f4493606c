/// The C interface's NVFP4 quantisers.
#include "mxkit/c/kernels.hpp"
#include "mxkit/nvfp4_rotated.hpp"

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

template <class In>
Status measure_rotated(const void* values, const MatrixShape& shape, float* amax, float* scratch,
                       const Caller& caller) {
  return nvfp4_rotated_amax(static_cast<const In*>(values), shape, amax, scratch, caller.pe,
                            caller);
}

template <class In, Round M>
Status rotate(const void* values, const float* amax, const float* columnwise_amax,
              const Nvfp4Outputs& outputs, const MatrixShape& shape, const Nvfp4Options& options,
              Pe pe) {
  return to_nvfp4_rotated<M>(static_cast<const In*>(values), amax, columnwise_amax, outputs, shape,
                             options, pe)
      .status;
}

}  // namespace
}  // namespace mxkit::detail::c

using namespace mxkit;
using namespace mxkit::detail::c;

#define MXKIT_DETAIL_DEFINE(type, round)                                                      \
  const mxkit_nvfp4_kernel mxkit_detail_nvfp4_##type##_##round{type_of<type>, measure<type>,  \
                                                               quantize<type, Round::round>}; \
  const mxkit_nvfp4_rotated_kernel mxkit_detail_rotated_##type##_##round{                     \
      type_of<type>, measure_rotated<type>, rotate<type, Round::round>};
MXKIT_DETAIL_NVFP4_all(MXKIT_DETAIL_DEFINE)
