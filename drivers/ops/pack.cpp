/// `pack`: every scaling and format, in either direction, and GGUF's blocks.
#include "mxkit/pack.hpp"

#include "quantized_input.hpp"

namespace mxkit::driver {
namespace {

void pack_case(const auto& weights) {
  std::uint8_t* bytes = output(packed_bytes(weights));
  launch([&](Pe pe) { return pack(weights, bytes, pe).status; });
}

GgufView read_blocks(Scaling scaling) {
  const MatrixShape shape = matrix_shape();
  const Pitch pitch = pitch_of(shape.rows, gguf_row_bytes(scaling, shape.columns));
  return {input<std::uint8_t>(pitch), scaling, shape.rows, shape.columns, stride_argument(pitch)};
}

}  // namespace

void run_case() {
  require("op", "pack");
  try_unaligned_buffers();
  try_rounding_modes();
  Scheme scheme = read_scheme("scaling", "dtype");
  if (is("gguf", "yes")) return pack_case(read_blocks(scheme.scaling));
  scheme.scale_layout = choice<ScaleLayout>("scale-layout");
  const bool nontail = is("kernel", "nontail");
  pack_case(read_matrix(scheme, size_argument(nontail ? "columns" : "rows"),
                        size_argument(nontail ? "rows" : "columns"), nontail, "", "scale"));
}

}  // namespace mxkit::driver
