/// The C interface's MX quantisers. Its parts are the formats.
#include "mxkit/c/kernels.hpp"
#include "mxkit/mx_quantize.hpp"

namespace mxkit::detail::c {
namespace {

constexpr mxkit_storage tail = MXKIT_TAIL, nontail = MXKIT_NONTAIL;

template <class In, Format F, Rule R, Round M, mxkit_storage Storage>
Status quantize(const void* erased, uint8_t* codes, uint8_t* scales, const NonTailShape& shape,
                const MxOptions& options, Pe pe) {
  const auto* values = static_cast<const In*>(erased);
  if constexpr (Storage == nontail) {
    return mx_quantize_nontail<F, R, M>(values, codes, scales, shape, options, pe);
  } else {
    const MatrixShape rows{shape.length, shape.columns, shape.value_stride, shape.code_stride};
    return mx_quantize_tail<F, R, M>(values, codes, scales, rows, options, pe);
  }
}

}  // namespace
}  // namespace mxkit::detail::c

using namespace mxkit;
using namespace mxkit::detail::c;

#define MXKIT_DETAIL_DEFINE(type, format, rule, round, direction)                           \
  const mxkit_mx_kernel mxkit_detail_mx_##type##_##format##_##rule##_##round##_##direction{ \
      type_of<type>, Format::format, direction,                                             \
      quantize<type, Format::format, Rule::rule, Round::round, direction>};
MXKIT_DETAIL_PART(MX, MXKIT_PART)(MXKIT_DETAIL_DEFINE)
