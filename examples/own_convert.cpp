/// Swaps in another fp32 to e4m3 conversion. On a core with a conversion instruction, the body of
/// `convert` is that instruction; here a floating-point addition does the rounding.
#include <riscv_vector.h>

#include "mxkit/driver_arguments.hpp"
#include "mxkit/mx_quantize.hpp"

namespace mxkit::driver {
namespace {

struct AddingConvert {
  template <Format F, Round M>
  static vuint8m1_t convert(vfloat32m4_t scaled, std::size_t vl) {
    static_assert(F == Format::e4m3 && M == Round::rint);
    const auto magnitude = __riscv_vfmin(__riscv_vfabs(scaled, vl), 448.0F, vl);
    // Adding a power of two whose ulp is the code's step leaves the step count in the low bits.
    const auto binade = __riscv_vand(
        __riscv_vreinterpret_u32m4(__riscv_vfmax(magnitude, 0x1p-6F, vl)), 0x7F800000, vl);
    const auto anchor = __riscv_vreinterpret_f32m4(__riscv_vadd(binade, 20 << 23, vl));
    const auto steps =
        __riscv_vand(__riscv_vreinterpret_u32m4(__riscv_vfadd(magnitude, anchor, vl)), 0x1F, vl);
    const auto code =
        __riscv_vadd(steps, __riscv_vsrl(__riscv_vsub(binade, 121 << 23, vl), 20, vl), vl);
    const auto sign =
        __riscv_vand(__riscv_vsrl(__riscv_vreinterpret_u32m4(scaled), 24, vl), 0x80, vl);
    return __riscv_vncvt_x(__riscv_vncvt_x(__riscv_vor(code, sign, vl), vl), vl);
  }
};

}  // namespace

void run_case() {
  require("algo", "ocp");
  require("in-dtype", "bf16");
  require("dtype", "e4m3");
  const auto shape = mx_shape<MatrixShape>();
  const MxOptions options = mx_options();
  const auto* values = input<Bf16>(shape.rows * shape.columns);
  std::uint8_t* codes = output(code_bytes(Format::e4m3, shape));
  std::uint8_t* scales = output(mx_scale_bytes(shape, options), "scale");
  launch([&](Pe pe) {
    return mx_quantize_tail<Format::e4m3, Rule::ocp, Round::rint, AddingConvert>(
        values, codes, scales, shape, options, pe);
  });
}

}  // namespace mxkit::driver
