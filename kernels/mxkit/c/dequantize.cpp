/// The C interface's dequantisers.
#include "mxkit/dequantize.hpp"

#include "mxkit/c/kernels.hpp"

namespace mxkit::detail::c {
namespace {

template <class Out>
Status dequantize_to(const QuantizedView& from, void* values, size_t stride, Pe pe) {
  return dequantize(from, static_cast<Out*>(values), stride, pe);
}

}  // namespace
}  // namespace mxkit::detail::c

using namespace mxkit::detail::c;

#define MXKIT_DETAIL_DEFINE(type) \
  const mxkit_dequantize_kernel mxkit_detail_dequantize_##type{type_of<type>, dequantize_to<type>};
MXKIT_DETAIL_DEQUANTIZE_all(MXKIT_DETAIL_DEFINE)
