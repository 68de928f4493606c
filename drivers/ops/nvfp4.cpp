/// `nvfp4`: every input type, scaling, rounding and choice of outputs.
#include "mxkit/driver_arguments.hpp"
#include "mxkit/nvfp4_quantize.hpp"

namespace mxkit::driver {
namespace {

template <class In, Round M>
void quantize() {
  MatrixShape shape = matrix_shape();
  const Nvfp4Options options{is("scaling", "2d") ? Nvfp4Scaling::two_d : Nvfp4Scaling::one_d,
                             choice<ScaleLayout>("scale-layout"), number("seed")};
  const In* values = input<In>(pitch_values(shape));
  Nvfp4Outputs outputs;
  if (!is("outputs", "columnwise")) {
    outputs.codes = output(pitch_codes(shape, Format::e2m1));
    outputs.scales = output(nvfp4_scale_bytes(shape, options), "scale");
  }
  if (!is("outputs", "rowwise")) {
    MatrixShape transposed{shape.columns, shape.rows};
    outputs.columnwise_codes = output(pitch_codes(transposed, Format::e2m1), "columnwise");
    outputs.columnwise_code_stride = transposed.code_stride;
    outputs.columnwise_scales = output(nvfp4_scale_bytes(transposed, options), "columnwise_scale");
  }
  if (is("amax", "auto")) {
    auto* amax = output<float>(1, "amax");
    auto* slots = scratch<float>(pe_count());
    return launch([&](Pe pe) {
      const Status status = nvfp4_amax(values, shape, amax, slots, pe, Barrier{pe});
      return status != Status::ok ? status
                                  : nvfp4_quantize<M>(values, amax, outputs, shape, options, pe);
    });
  }
  const float given = is("amax", "none") ? 0 : real("amax");
  const float* amax = is("amax", "none") ? nullptr : &given;
  launch([&](Pe pe) { return nvfp4_quantize<M>(values, amax, outputs, shape, options, pe); });
}

}  // namespace

void run_case() {
  require("op", "nvfp4");
  try_unaligned_buffers();
  try_rounding_modes();
  with_value_type("in-dtype", []<class In>() {
    if (is("round", "stochastic")) return quantize<In, Round::stochastic>();
    require("round", "rint");
    quantize<In, Round::rint>();
  });
}

}  // namespace mxkit::driver
