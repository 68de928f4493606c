/// `dequantize`: MX in either direction or NVFP4, to every value type.
#include "mxkit/dequantize.hpp"

#include "mxkit/driver_arguments.hpp"

namespace mxkit::driver {
namespace {

template <class Out, class Shape>
void from_mx() {
  auto shape = mx_shape<Shape>();
  const MxOptions options{size_argument("block-size"), choice<ScaleLayout>("scale-layout")};
  with_choice<Format>("dtype", [&]<Format F>() {
    const auto* codes = input<std::uint8_t>(pitch_codes(shape, F));
    const auto* scales = input<std::uint8_t>(mx_scale_bytes(shape, options), "scale");
    Out* values = output<Out>(pitch_values(shape));
    launch([&](Pe pe) { return mx_dequantize<F>(codes, scales, values, shape, options, pe); });
  });
}

template <class Out>
void from_nvfp4() {
  MatrixShape shape = matrix_shape();
  const Nvfp4Options options{.scale_layout = choice<ScaleLayout>("scale-layout")};
  const auto* codes = input<std::uint8_t>(pitch_codes(shape, Format::e2m1));
  const auto* scales = input<std::uint8_t>(nvfp4_scale_bytes(shape, options), "scale");
  const float given = is("amax", "none") ? 0 : real("amax");
  const float* amax = is("amax", "none") ? nullptr : &given;
  Out* values = output<Out>(pitch_values(shape));
  if (has("tensor-multiplier")) {
    using namespace mxkit::detail;
    const Scheme scheme{Scaling::nvfp4, Format::e2m1, nvfp4_block, options.scale_layout};
    const QuantizedView from{codes, scales, scheme, shape, real("tensor-multiplier")};
    // What `dequantize` calls for NVFP4, without linking the other formats.
    return launch([&](Pe pe) {
      return dequantize_as<Backend, Scaling::nvfp4>(from, code_table<Format::e2m1>, values, shape,
                                                    pe);
    });
  }
  launch([&](Pe pe) { return nvfp4_dequantize(codes, scales, amax, values, shape, options, pe); });
}

}  // namespace

void run_case() {
  require("op", "dequantize");
  try_unaligned_buffers();
  try_rounding_modes();
  with_value_type("out-dtype", []<class Out>() {
    if (is("scaling", "nvfp4")) return from_nvfp4<Out>();
    if (is("kernel", "tail")) return from_mx<Out, MatrixShape>();
    from_mx<Out, NonTailShape>();
  });
}

}  // namespace mxkit::driver
