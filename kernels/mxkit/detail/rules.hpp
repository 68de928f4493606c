/// The table of MX scale rules.
#pragma once

#include "mxkit/detail/formats.hpp"

namespace mxkit::detail {

/// How a block's largest magnitude becomes an exponent.
enum class Exponent : uint8_t {
  as_it_is,    ///< Its own, less the format's emax.
  rounded_up,  ///< As it is after rounding up to a power of two.
  rounded,     ///< As it is after rounding to the format's precision.
  of_ratio,    ///< That of its ratio to the largest element, rounded up to a power of two.
};

struct RuleSpec {
  const char* name = "";
  Exponent exponent = Exponent::as_it_is;
  bool may_saturate = true;  ///< Whether a scaled element can lie beyond the format's range.
  FormatSet formats = every_format;
};

/// In the order of `Rule`.
inline constexpr RuleSpec rule_specs[] = {
    {.name = "ocp", .exponent = Exponent::as_it_is},
    {.name = "cublas",
     .exponent = Exponent::of_ratio,
     .may_saturate = false,
     .formats = set_of(Format::e4m3, Format::e5m2)},
    {.name = "dynamic-range", .exponent = Exponent::of_ratio, .formats = set_of(Format::e2m1)},
    {.name = "rceil", .exponent = Exponent::of_ratio, .may_saturate = false},
    {.name = "ceil", .exponent = Exponent::rounded_up, .may_saturate = false},
    {.name = "even", .exponent = Exponent::rounded},
};

constexpr bool is_known(Rule rule) {
  return static_cast<size_t>(rule) < std::extent_v<decltype(rule_specs)>;
}

/// An unknown rule takes no format.
constexpr RuleSpec spec_of(Rule rule) {
  return is_known(rule) ? rule_specs[static_cast<size_t>(rule)] : RuleSpec{.formats = {}};
}

}  // namespace mxkit::detail
