/// The C interface's dual and grouped MX quantisers. Its parts are the formats.
#include "mxkit/c/kernels.hpp"
#include "mxkit/mx_dual.hpp"
#include "mxkit/mx_grouped.hpp"

namespace mxkit::detail::c {
namespace {

constexpr mxkit_storage tail = MXKIT_TAIL, nontail = MXKIT_NONTAIL;

template <class In, Format F, Rule R, Round M, mxkit_storage Storage>
Status in_groups(const void* erased, uint8_t* codes, uint8_t* scales, const NonTailShape& shape,
                 const Groups& groups, const MxOptions& options, Pe pe) {
  const auto* values = static_cast<const In*>(erased);
  if constexpr (Storage == nontail) {
    return mx_quantize_grouped<F, R, M>(values, codes, scales, shape, groups, options, pe);
  } else {
    const MatrixShape rows{shape.length, shape.columns, shape.value_stride, shape.code_stride};
    return mx_quantize_grouped<F, R, M>(values, codes, scales, rows, groups, options, pe);
  }
}

template <class In, Format F, Rule R, Round M>
Status both_ways(const void* erased, const mxkit_mx_dual_outputs& to, const BatchShape& shape,
                 const MxOptions& options, Pe pe) {
  const auto* values = static_cast<const In*>(erased);
  if (to.columnwise_codes == nullptr)
    return to_mx_square<F, R, M>(values, to.codes, to.scales, to.columnwise_scales, shape, options,
                                 pe)
        .status;
  return to_mx_dual<F, R, M>(values, to.codes, to.scales, to.columnwise_codes, to.columnwise_scales,
                             shape, options, pe)
      .status;
}

}  // namespace
}  // namespace mxkit::detail::c

using namespace mxkit;
using namespace mxkit::detail::c;

// clang-format off
#define MXKIT_DETAIL_DEFINE(type, format, rule, round, direction) \
  const mxkit_mx_grouped_kernel mxkit_detail_mx_grouped_##type##_##format##_##rule##_##round##_##direction{ \
      type_of<type>, Format::format, direction, \
      in_groups<type, Format::format, Rule::rule, Round::round, direction>}; \
  MXKIT_DETAIL_IF_##direction( \
      const mxkit_mx_dual_kernel mxkit_detail_dual_##type##_##format##_##rule##_##round##_nontail{ \
          type_of<type>, Format::format, direction, \
          both_ways<type, Format::format, Rule::rule, Round::round>};)
// clang-format on
MXKIT_DETAIL_PART(MX, MXKIT_PART)(MXKIT_DETAIL_DEFINE)
