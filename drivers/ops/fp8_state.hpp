/// What the two delayed-scaling drivers share.
#pragma once

#include "mxkit/driver_arguments.hpp"
#include "mxkit/fp8_delayed.hpp"

namespace mxkit::driver {

template <>
inline constexpr detail::Named detail::names<Genre>[] = {{"ocp"}, {"nanoo"}};

/// Each name is that of an input with the previous state, and of an output with the next.
inline Fp8State read_state(const char* scale, const char* history) {
  const std::size_t length = size_argument("history-length");
  return {input<float>(1, scale), input<float>(length, history), output<float>(1, scale),
          output<float>(length, history), length};
}

/// Calls `body.operator()<In, genre, gradient>()`.
template <class Body>
void with_genre(const Body& body) {
  with_value_type("in-dtype", [&]<class In>() {
    with_choice<Genre>("genre", [&]<Genre G>() {
      if (is("gradient", "yes")) return body.template operator()<In, G, true>();
      body.template operator()<In, G, false>();
    });
  });
}

}  // namespace mxkit::driver
