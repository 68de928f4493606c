/// `fp8-tiled`: every input type, format and type of scales.
#include "mxkit/driver_arguments.hpp"
#include "mxkit/tiled_quantize.hpp"

namespace mxkit::driver {
namespace {

template <Format F, class In, class Scale>
void quantize() {
  MatrixShape shape = matrix_shape();
  const TileShape tile = tile_argument("tile");
  const In* values = input<In>(pitch_values(shape));
  std::uint8_t* codes = output(pitch_codes(shape, F));
  auto* scales = output<Scale>(tile_scale_count(shape, tile), "scale");
  launch([&](Pe pe) { return tiled_quantize<F>(values, codes, scales, shape, tile, pe); });
}

}  // namespace

void run_case() {
  require("op", "fp8-tiled");
  require("scales", "no");
  try_unaligned_buffers();
  try_rounding_modes();
  with_choice<Format>("dtype", []<Format F>() {
    if constexpr (mxkit::detail::spec_of(Scaling::tiled).formats.has(F)) {
      with_value_type("in-dtype", []<class In>() {
        with_value_type("scale-dtype", []<class Scale>() { quantize<F, In, Scale>(); });
      });
    } else {
      refuse("dtype");
    }
  });
}

}  // namespace mxkit::driver
