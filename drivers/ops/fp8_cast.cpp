/// `fp8-cast`: every input type and genre, forward and gradient.
#include <utility>

#include "fp8_state.hpp"

void mxkit::driver::run_case() {
  require("op", "fp8-cast");
  try_unaligned_buffers();
  try_rounding_modes();
  with_genre([]<class In, Genre G, bool Gradient>() {
    MatrixShape shape = matrix_shape();
    const In* values = input<In>(pitch_values(shape));
    std::uint8_t* codes = output(pitch_codes(shape, genre_format(G, Gradient)));
    Fp8State state = read_state("scale", "history");
    float* const scale = std::exchange(state.next_scale, scratch<float>(1));
    auto* slots = scratch<float>(pe_count());
    launch([&](Pe pe) {
      const Status status =
          fp8_cast<genre_format(G, Gradient)>(values, codes, shape, state, slots, pe, Barrier{pe});
      // It must be ready on every PE, not only on the one that wrote it.
      if (pe.index + 1 == pe.count) *scale = *state.next_scale;
      return status;
    });
  });
}
