/// `fp8-dot`: every input type, genre and result type.
#include "fp8_state.hpp"

namespace mxkit::driver {

void run_case() {
  require("op", "fp8-dot");
  try_unaligned_buffers();
  try_rounding_modes();
  with_genre([]<class In, Genre G, bool Gradient>() {
    const std::size_t m = size_argument("m");
    const std::size_t n = size_argument("n");
    const std::size_t k = size_argument("k");
    const Fp8DotOperand<In> a{input<In>(m * k), output(m * k, "a"), m,
                              read_state("a_scale", "a_history")};
    const Fp8DotOperand<In> b{input<In>(n * k, "b"), output(n * k, "b"), n,
                              read_state("b_scale", "b_history")};
    auto* amax = output<float>(1, "amax");
    auto* workspace = scratch<float>(fp8_dot_workspace_floats(m, n, k, pe_count()));
    with_value_type("out-dtype", [&]<class D>() {
      D* d = output<D>(m * n);
      launch([&](Pe pe) {
        return fp8_dot<G, Gradient>(a, b, k, d, amax, workspace, pe, Barrier{pe});
      });
    });
  });
}

}  // namespace mxkit::driver
