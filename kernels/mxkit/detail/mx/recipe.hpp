/// What the MX back ends need to know about one call.
#pragma once

#include "mxkit/detail/checks.hpp"
#include "mxkit/options.hpp"

namespace mxkit::detail {

constexpr Status check_options(const MxOptions& options) {
  const Status status =
      check_blocks(spec_of(Scaling::mx), options.block_size, options.scale_layout);
  const bool in_range = options.amax_floor >= 0 && options.amax_floor <= f32_largest &&
                        options.dst_type_max >= 6 && options.dst_type_max <= 12 &&
                        options.nan_fill <= NanFill::zero;
  return status != Status::ok || in_range ? status : Status::bad_option;
}

/// The most elements that a back end gets at once. It sizes the buffers on the stack, and a span is
/// short enough to be in the first-level cache still when it is read again.
template <class Value>
inline constexpr size_t longest_span = 16384 / sizeof(Value);

template <class In, Format F, Rule R, Round M, class Converter>
struct MxRecipe {
  static_assert(is_value_type<In>, "mxkit: the input must be mxkit::Bf16, mxkit::Fp16 or float");
  static_assert(is_known(F) && is_known(R), "mxkit: there is no such Format or Rule");
  static_assert(supports_mx(F, R),
                "mxkit: Rule::cublas takes e4m3 or e5m2, and Rule::dynamic_range takes e2m1");
  static_assert(supports_mx(F, Rule::ocp, M),
                "mxkit: MX rounds with Round::rint; 4-bit formats also take away and floor");

  using Input = In;
  using Convert = Converter;
  static constexpr Format format = F;
  static constexpr FormatSpec spec = spec_of(F);
  static constexpr Rule rule = R;
  static constexpr Round round = M;
  static constexpr Exponent exponent = spec_of(R).exponent;

  /// Such a rule rounds `amax * reciprocal` up to a power of two.
  static constexpr bool divides = exponent == Exponent::of_ratio;
  /// The others add this to the bits of amax and subtract emax from the exponent.
  static constexpr uint32_t carry =
      exponent == Exponent::rounded_up ? f32_mantissa
      : exponent == Exponent::rounded  ? uint32_t{1} << (f32_mantissa_bits - 1 - spec.mantissa_bits)
                                       : 0;

  explicit MxRecipe(const MxOptions& options)
      : block_size(options.block_size),
        reciprocal(1 / (R == Rule::dynamic_range ? options.dst_type_max : largest_value<F>)),
        amax_floor(R == Rule::cublas ? bits_of(options.amax_floor) & f32_magnitude : 0),
        nan_fill(options.nan_fill == NanFill::zero ? 0 : spec.nan_code) {}

  size_t block_size;
  float reciprocal;
  uint32_t amax_floor;
  uint8_t nan_fill;
};

/// What a back end may use from one span of a call to the next.
struct SpanRoom {
  void* bytes;  ///< One for every 4 elements of the call's longest span, aligned as floats.
  bool has_met_zeros = false;
};

/// How many neighbouring columns of a strip share a scale.
template <size_t Count>
using Sharing = std::integral_constant<size_t, Count>;

/// Rows of values and the rows of codes that they become.
template <class Recipe>
struct Rows {
  const typename Recipe::Input* values;
  size_t value_stride;
  uint8_t* codes;
  size_t code_stride;
  size_t count;
};

}  // namespace mxkit::detail
