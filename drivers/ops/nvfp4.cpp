/// `nvfp4`, with or without the rotation: every input type, scaling, rounding and choice of
/// outputs.
#include "mxkit/driver_arguments.hpp"
#include "mxkit/nvfp4_rotated.hpp"

namespace mxkit::driver {
namespace {

#ifdef MXKIT_TYPE_rotate
constexpr bool rotates = true;
#else
constexpr bool rotates = false;
#endif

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
  const float given = is("amax", "auto") || is("amax", "none") ? 0 : real("amax");
  float* const measured = is("amax", "auto") ? output<float>(1, "amax") : nullptr;
  const float* const amax = is("amax", "none") ? nullptr : measured != nullptr ? measured : &given;
  float* const rotated = rotates ? output<float>(1, "columnwise_amax") : nullptr;
  float* const slots = rotates || measured != nullptr ? scratch<float>(pe_count()) : nullptr;
  launch([&](Pe pe) {
    Status status = Status::ok;
    if (measured != nullptr) status = nvfp4_amax(values, shape, measured, slots, pe, Barrier{pe});
    if (status != Status::ok) return status;
    if constexpr (rotates) {
      status = nvfp4_rotated_amax(values, shape, rotated, slots, pe, Barrier{pe});
      if (status != Status::ok) return status;
      return to_nvfp4_rotated<M>(values, amax, rotated, outputs, shape, options, pe).status;
    } else {
      return nvfp4_quantize<M>(values, amax, outputs, shape, options, pe);
    }
  });
}

}  // namespace

void run_case() {
  require("op", "nvfp4");
  if (has("rotate") != rotates) refuse("rotate");
  try_unaligned_buffers();
  try_rounding_modes();
  with_value_type("in-dtype", []<class In>() {
    if (is("round", "stochastic")) return quantize<In, Round::stochastic>();
    require("round", "rint");
    quantize<In, Round::rint>();
  });
}

}  // namespace mxkit::driver
