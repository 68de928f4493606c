/// One TYPE of `mx-dual`: blocks both ways and square tiles, under one rule and width.
#include "mxkit/mx_dual.hpp"

#include "mx_recipes.hpp"

namespace mxkit::driver {
namespace {

template <class In, Format F, Round M>
void quantize() {
  MatrixShape rows = matrix_shape();
  const MxOptions options = mx_options();
  const In* values = input<In>(pitch_values(rows));
  const Pitch of_codes = pitch_codes(rows, F);
  const BatchShape shape{size_argument("outer"), size_argument("length"), rows.columns,
                         rows.value_stride, rows.code_stride};
  std::uint8_t* codes = output(of_codes);
  std::uint8_t* scales = output(mx_scale_bytes(shape.rowwise(), options), "scale");
  std::uint8_t* down = output(mx_scale_bytes(shape.columnwise(), options), "columnwise_scale");
  if (is("scaling", "2d")) {
    return launch([&](Pe pe) {
      return to_mx_square<F, mx_rule, M>(values, codes, scales, down, shape, options, pe).status;
    });
  }
  std::uint8_t* columnwise = output(of_codes, "columnwise");
  launch([&](Pe pe) {
    return to_mx_dual<F, mx_rule, M>(values, codes, scales, columnwise, down, shape, options, pe)
        .status;
  });
}

}  // namespace

void run_case() {
  require("op", "mx-dual");
  try_unaligned_buffers();
  try_rounding_modes();
  with_mx_recipe([]<class In, Format F, Round M>() { quantize<In, F, M>(); });
}

}  // namespace mxkit::driver
