/// `dequantize`: MX in either direction or NVFP4, to every value type.
#include "mxkit/dequantize.hpp"

#include "quantized_input.hpp"

namespace mxkit::driver {
namespace {

template <class Shape>
QuantizedView read_tensor(const Scheme& scheme, Shape& shape) {
  const auto* codes = input<std::uint8_t>(pitch_codes(shape, scheme.format));
  QuantizedView view{.codes = codes, .scheme = scheme, .shape = shape};
  read_scales(view, "scale");
  if (has("tensor-multiplier")) view.tensor_scale = real("tensor-multiplier");
  return view;
}

/// Whether it has a field that the functions on pointers lack.
bool needs_view(const QuantizedView& view) {
  return view.scale_stride != 0 || has("tensor-multiplier");
}

/// What `dequantize` calls for one scheme, without linking the others.
template <Scaling S, Format F, class Out, class Shape>
void launch_on_view(const QuantizedView& from, Out* values, const Shape& shape) {
  using namespace mxkit::detail;
  launch([&](Pe pe) { return dequantize_as<Backend, S>(from, code_table<F>, values, shape, pe); });
}

template <class Out, class Shape>
void from_mx() {
  auto shape = mx_shape<Shape>();
  const MxOptions options{size_argument("block-size"), choice<ScaleLayout>("scale-layout")};
  if (!mxkit::detail::valid_block_size(options.block_size)) refuse("block-size");
  with_choice<Format>("dtype", [&]<Format F>() {
    const auto from =
        read_tensor({Scaling::mx, F, options.block_size, options.scale_layout}, shape);
    Out* values = output<Out>(pitch_values(shape));
    if (needs_view(from)) return launch_on_view<Scaling::mx, F>(from, values, shape);
    launch([&](Pe pe) {
      return mx_dequantize<F>(from.codes, from.scales, values, shape, options, pe);
    });
  });
}

template <class Out>
void from_nvfp4() {
  MatrixShape shape = matrix_shape();
  const Nvfp4Options options{.scale_layout = choice<ScaleLayout>("scale-layout")};
  auto from = read_tensor(
      {.scaling = Scaling::nvfp4, .format = Format::e2m1, .scale_layout = options.scale_layout},
      shape);
  from.amax = is("amax", "none") ? 0 : real("amax");
  const float* amax = is("amax", "none") ? nullptr : &from.amax;
  Out* values = output<Out>(pitch_values(shape));
  if (needs_view(from)) return launch_on_view<Scaling::nvfp4, Format::e2m1>(from, values, shape);
  launch([&](Pe pe) {
    return nvfp4_dequantize(from.codes, from.scales, amax, values, shape, options, pe);
  });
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
