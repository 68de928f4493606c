/// Compile-time questions about what the kernels can do.
#pragma once

#include "mxkit/detail/backend.hpp"
#include "mxkit/detail/formats.hpp"

namespace mxkit {

/// Whether this translation unit gets the RVV kernels. If not, it gets their scalar twins.
constexpr bool uses_rvv = MXKIT_DETAIL_RVV != 0;

constexpr int format_bits(Format format) { return detail::spec_of(format).bits; }

constexpr bool supports_mx(Format format, Rule rule, Round round = Round::rint) {
  if (round == Round::stochastic) return false;
  if (round != Round::rint && format_bits(format) != 4) return false;
  if (rule == Rule::cublas) return format == Format::e4m3 || format == Format::e5m2;
  return rule != Rule::dynamic_range || format == Format::e2m1;
}

constexpr bool supports_nvfp4(Round round) {
  return round == Round::rint || round == Round::stochastic;
}

/// Whether the format can be scaled per tensor, in `matmul` and `fp8_cast`.
constexpr bool supports_per_tensor(Format format) { return format_bits(format) == 8; }

/// Whether the kernels read and write values of this type.
template <class T>
inline constexpr bool supports_value = detail::is_value_type<T>;

}  // namespace mxkit
