/// The instantiations of an MX TYPE: one rule and one width, for every input type and legal format.
#pragma once

#include "mxkit/capabilities.hpp"
#include "mxkit/driver_arguments.hpp"

namespace mxkit::driver {

inline constexpr Rule mx_rule = Rule::MXKIT_TYPE_algo;

/// An integer format has TYPEs of its own, whose rows name it.
constexpr bool has_format(Format format) {
#ifdef MXKIT_TYPE_dtype
  return format == Format::MXKIT_TYPE_dtype;
#else
  return mxkit::detail::spec_of(format).bits == MXKIT_TYPE_bits && !mxkit::detail::is_int8(format);
#endif
}

/// Calls `body.operator()<In, F, M>()` with the case's input type, format and rounding.
template <class Body>
void with_mx_recipe(const Body& body) {
  if (choice<Rule>("algo") != mx_rule) refuse("algo");
  with_choice<Format>("dtype", [&]<Format F>() {
    with_choice<Round>("round", [&]<Round M>() {
      if constexpr (has_format(F) && supports_mx(F, mx_rule, M)) {
        with_value_type("in-dtype", [&]<class In>() { body.template operator()<In, F, M>(); });
      } else {
        refuse(has_format(F) && supports_mx(F, mx_rule) ? "round" : "dtype");
      }
    });
  });
}

}  // namespace mxkit::driver
