/// A driver of release 1: any input type to e4m3 under `ocp`, in either direction.
#include "mxkit/driver_arguments.hpp"
#include "mxkit/mx_quantize.hpp"

namespace mxkit::driver {
namespace {

template <Format F, class In, class Shape>
void quantize() {
  const auto shape = mx_shape<Shape>();
  const MxOptions options = mx_options();
  const MatrixShape flat = matrix_shape();
  const In* values = input<In>(flat.rows * flat.columns);
  std::uint8_t* codes = output(code_bytes(F, shape));
  auto* scales = output<std::uint8_t>(mx_scale_bytes(shape, options), "scale");
  auto* arrived = scratch<unsigned>(pe_count());
  launch([&](Pe pe) {
    arrived[pe.index] = 1;
    Barrier{pe}();
    if (arrived[pe.count - 1] != 1) return Status::bad_pe;
    if constexpr (std::is_same_v<Shape, MatrixShape>) {
      return mx_quantize_tail<F>(values, codes, scales, shape, options, pe);
    } else {
      return mx_quantize_nontail<F>(values, codes, scales, shape, options, pe);
    }
  });
}

}  // namespace

void run_case() {
  require("op", "mx-quant");
  if (choice<Rule>("algo") != Rule::ocp || *text("algo") != 'o') refuse("algo");
  if (choice<Round>("round") != Round::rint) refuse("round");
  if (number("block-size") == 0 || real("dst-type-max") != 6) refuse("dst-type-max");
  with_choice<Format>("dtype", []<Format F>() {
    if constexpr (F == Format::e4m3) {
      with_value_type("in-dtype", []<class In>() {
        if (is("kernel", "tail")) return quantize<F, In, MatrixShape>();
        quantize<F, In, NonTailShape>();
      });
    } else {
      refuse("dtype");
    }
  });
}

}  // namespace mxkit::driver
