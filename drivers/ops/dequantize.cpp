/// `dequantize`: every scaling by blocks or tiles, in each of its formats and directions, to every
/// value type.
#include "mxkit/dequantize.hpp"

#include "quantized_input.hpp"

namespace mxkit::driver {
namespace {

using mxkit::detail::spec_of;

template <Scaling S, Format F, class Out, class Shape>
void dequantize_case() {
  auto shape = mx_shape<Shape>();
  const auto layout = choice<ScaleLayout>("scale-layout");
  Scheme scheme = read_scheme("scaling", "dtype");
  scheme.scale_layout = layout;
  QuantizedView from = read_view(scheme, shape, "", "scale");
  if (has("tensor-multiplier")) from.tensor_scale = real("tensor-multiplier");
  const float* amax = spec_of(S).has_amax && !is("amax", "none") ? &from.amax : nullptr;
  if (amax != nullptr) from.amax = real("amax");
  Out* values = output<Out>(pitch_values(shape));

  // Two scalings have a function on pointers too, which is tried wherever it can say it all.
  if (from.scale_stride == 0 && !has("tensor-multiplier")) {
    if constexpr (S == Scaling::mx) {
      return launch([&, options = MxOptions{scheme.block_size, layout}](Pe pe) {
        return mx_dequantize<F>(from.codes, from.scales, values, shape, options, pe);
      });
    } else if constexpr (S == Scaling::nvfp4) {
      return launch([&, options = Nvfp4Options{.scale_layout = layout}](Pe pe) {
        return nvfp4_dequantize(from.codes, from.scales, amax, values, shape, options, pe);
      });
    }
  }
  // This is what `dequantize` does for one scheme, without linking the others.
  launch([&](Pe pe) {
    using namespace mxkit::detail;
    if (const Status status = check_scheme(from); status != Status::ok) return status;
    return dequantize_as<Backend, S>(from, code_table<F>, values, shape, pe);
  });
}

template <Scaling S, Format F, class Out>
void dequantize_either_direction() {
  if constexpr (spec_of(S).may_be_nontail) {
    if (is("kernel", "nontail")) return dequantize_case<S, F, Out, NonTailShape>();
  }
  dequantize_case<S, F, Out, MatrixShape>();
}

}  // namespace

void run_case() {
  require("op", "dequantize");
  try_unaligned_buffers();
  try_rounding_modes();
  with_choice<Scaling>("scaling", []<Scaling S>() {
    with_choice<Format>("dtype", []<Format F>() {
      constexpr bool has_scales = spec_of(S).has_scale_bytes() || spec_of(S).has_tiles();
      if constexpr (has_scales && spec_of(S).formats.has(F)) {
        with_value_type("out-dtype", []<class Out>() { dequantize_either_direction<S, F, Out>(); });
      } else {
        refuse(has_scales ? "dtype" : "scaling");
      }
    });
  });
}

}  // namespace mxkit::driver
