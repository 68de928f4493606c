/// `fp8-cast`: every input type and genre, forward and gradient.
#include "fp8_state.hpp"

void mxkit::driver::run_case() {
  require("op", "fp8-cast");
  try_unaligned_buffers();
  try_rounding_modes();
  with_genre([]<class In, Genre G, bool Gradient>() {
    MatrixShape shape = matrix_shape();
    const In* values = input<In>(pitch_values(shape));
    std::uint8_t* codes = output(pitch_codes(shape, genre_format(G, Gradient)));
    const Fp8State state = read_state("scale", "history");
    auto* slots = scratch<float>(pe_count());
    launch([&](Pe pe) {
      return fp8_cast<genre_format(G, Gradient)>(values, codes, shape, state, slots, pe,
                                                 Barrier{pe});
    });
  });
}
