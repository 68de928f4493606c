/// `pack`: every scaling and format, in either direction.
#include "mxkit/pack.hpp"

#include "quantized_input.hpp"

namespace mxkit::driver {

void run_case() {
  require("op", "pack");
  try_unaligned_buffers();
  try_rounding_modes();
  Scheme scheme = read_scheme("scaling", "dtype");
  scheme.scale_layout = choice<ScaleLayout>("scale-layout");
  const bool nontail = is("kernel", "nontail");
  const QuantizedView weights =
      read_matrix(scheme, size_argument(nontail ? "columns" : "rows"),
                  size_argument(nontail ? "rows" : "columns"), nontail, "", "scale");
  std::uint8_t* bytes = output(packed_bytes(weights));
  launch([&](Pe pe) { return pack(weights, bytes, pe).status; });
}

}  // namespace mxkit::driver
