/// What the two delayed-scaling drivers share.
#pragma once

#include "mxkit/driver_arguments.hpp"
#include "mxkit/fp8_delayed.hpp"

namespace mxkit::driver {

/// The previous state from the inputs of these names, and the next one as outputs of the same
/// names.
inline Fp8State read_state(const char* scale, const char* history) {
  const std::size_t length = size_argument("history-length");
  return {input<float>(1, scale), input<float>(length, history), output<float>(1, scale),
          output<float>(length, history), length};
}

/// Calls `body.operator()<In, genre, gradient>()`.
template <class Body>
void with_genre(const Body& body) {
  with_value_type("in-dtype", [&]<class In>() {
    const auto with_gradient = [&]<Genre G>() {
      if (is("gradient", "yes")) return body.template operator()<In, G, true>();
      body.template operator()<In, G, false>();
    };
    if (is("genre", "nanoo")) return with_gradient.template operator()<Genre::nanoo>();
    require("genre", "ocp");
    with_gradient.template operator()<Genre::ocp>();
  });
}

}  // namespace mxkit::driver
