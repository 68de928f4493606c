/// `unpack`: every scaling and format, whole or by rows, to codes and scales or to GGUF's blocks.
#include "mxkit/unpack.hpp"

#include "quantized_input.hpp"

namespace mxkit::driver {
namespace {

using mxkit::detail::spec_of;

PackedView read_weights() {
  const MatrixShape shape = matrix_shape();
  PackedView view{.scheme = read_scheme("scaling", "dtype"), .n = shape.rows, .k = shape.columns};
  view.bytes = input<std::uint8_t>(mxkit::detail::PanelMap(view.scheme, view.k).bytes(view.n));
  if (spec_of(view.scheme.scaling).has_tiles()) read_tile_scales(view, view.n, view.k, "scale");
  return view;
}

void* scale_output(const PackedView& weights, std::size_t bytes) {
  if (!spec_of(weights.scheme.scaling).has_tiles())
    return bytes == 0 ? nullptr : output(bytes, "scale");
  void* floats = nullptr;
  with_value_type("scale-dtype",
                  [&]<class T>() { floats = output<T>(bytes / sizeof(T), "scale"); });
  return floats;
}

/// There is one `lookup`, or none.
void unpack_case(const PackedView& weights, std::size_t rows, auto... lookup) {
  if (is("gguf", "yes")) {
    const Pitch pitch = pitch_of(rows, gguf_row_bytes(weights.scheme.scaling, weights.k));
    std::uint8_t* blocks = output(pitch);
    return launch(
        [&](Pe pe) { return unpack_gguf(weights, lookup..., blocks, stride_argument(pitch), pe); });
  }
  MatrixShape shape{rows, weights.k};
  std::uint8_t* codes = output(pitch_codes(shape, weights.scheme.format));
  const std::size_t scale_bytes = unpacked_scale_bytes(weights, lookup...);
  void* scales = scale_output(weights, scale_bytes);
  launch([&](Pe pe) {
    const auto [status, view] = unpack(weights, lookup..., codes, scales, shape.code_stride, pe);
    // No file shows the view, so it is held to the buffers here.
    const mxkit::detail::Region seen = mxkit::detail::scales_at(view);
    const bool fits =
        view.codes == codes && seen.first == scales && seen.rows * seen.stride == scale_bytes;
    return status == Status::ok && !fits ? Status::bad_layout : status;
  });
}

}  // namespace

void run_case() {
  require("op", "unpack");
  try_unaligned_buffers();
  try_rounding_modes();
  const PackedView weights = read_weights();
  if (!has("lookup")) return unpack_case(weights, weights.n);
  const std::size_t count = size_argument("lookup");
  unpack_case(weights, count, Lookup{input<std::uint32_t>(count, "lookup"), count});
}

}  // namespace mxkit::driver
