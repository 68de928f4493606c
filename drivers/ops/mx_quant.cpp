/// One TYPE of `mx-quant`: a direction, with or without groups, under one rule and width.
#include "mx_recipes.hpp"
#include "mxkit/mx_grouped.hpp"
#include "mxkit/mx_quantize.hpp"

namespace mxkit::driver {
namespace {

enum class Kernel : std::uint8_t { tail, nontail, grouped_tail, grouped_nontail };

template <Kernel K, class In, Format F, Round M>
  requires(K == Kernel::tail || K == Kernel::nontail)
void quantize() {
  auto shape = mx_shape<std::conditional_t<K == Kernel::tail, MatrixShape, NonTailShape>>();
  const MxOptions options = mx_options();
  const In* values = input<In>(pitch_values(shape));
  std::uint8_t* codes = output(pitch_codes(shape, F));
  std::uint8_t* scales = output(mx_scale_bytes(shape, options), "scale");
  launch([&](Pe pe) {
    if constexpr (K == Kernel::tail) {
      return mx_quantize_tail<F, mx_rule, M>(values, codes, scales, shape, options, pe);
    } else {
      return mx_quantize_nontail<F, mx_rule, M>(values, codes, scales, shape, options, pe);
    }
  });
}

template <Kernel K>
auto grouped_shape() {
  require("kernel", K == Kernel::grouped_tail ? "grouped-tail" : "grouped-nontail");
  const MatrixShape matrix = matrix_shape();
  if constexpr (K == Kernel::grouped_tail) {
    return matrix;
  } else {
    return NonTailShape{.length = matrix.rows, .columns = matrix.columns};
  }
}

template <Kernel K, class In, Format F, Round M>
  requires(K == Kernel::grouped_tail || K == Kernel::grouped_nontail)
void quantize() {
  auto shape = grouped_shape<K>();
  const MxOptions options = mx_options();
  const In* values = input<In>(pitch_values(shape));
  const std::size_t count = size_argument("experts");
  const Groups groups{input<std::uint32_t>(count, "group_ends"), count};
  std::uint8_t* codes = output(pitch_codes(shape, F));
  std::uint8_t* scales = output(mx_grouped_scale_bytes(shape, count), "scale");
  launch([&](Pe pe) {
    return mx_quantize_grouped<F, mx_rule, M>(values, codes, scales, shape, groups, options, pe);
  });
}

}  // namespace

void run_case() {
  require("op", "mx-quant");
  try_unaligned_buffers();
  try_rounding_modes();
  with_mx_recipe(
      []<class In, Format F, Round M>() { quantize<Kernel::MXKIT_TYPE_kernel, In, F, M>(); });
}

}  // namespace mxkit::driver
