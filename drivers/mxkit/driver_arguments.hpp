/// A case's arguments as the kernels' own types.
#pragma once

#include <type_traits>

#include "mxkit/detail/rules.hpp"
#include "mxkit/driver.hpp"
#include "mxkit/quantized_view.hpp"
#include "mxkit/sizes.hpp"

namespace mxkit::driver {
namespace detail {

struct Named {
  const char* name;
};

/// A row with a name for each enumerator, in their order.
template <class Enum>
inline constexpr Named names[] = {{""}};
template <>
inline constexpr auto& names<Format> = mxkit::detail::format_specs;
template <>
inline constexpr auto& names<Rule> = mxkit::detail::rule_specs;
template <>
inline constexpr auto& names<Scaling> = mxkit::detail::scaling_specs;
template <>
inline constexpr Named names<Round>[] = {{"rint"}, {"away"}, {"floor"}, {"stochastic"}};
template <>
inline constexpr Named names<ScaleLayout>[] = {
    {"compact"}, {"interleaved"}, {"dense"}, {"swizzled"}, {"padded"}};
template <>
inline constexpr Named names<NanFill>[] = {{"nan"}, {"zero"}};

template <class Enum>
inline constexpr std::size_t name_count =
    std::extent_v<std::remove_reference_t<decltype(names<Enum>)>>;

}  // namespace detail

/// The argument as a `Format`, `Rule`, `Round`, `Scaling`, `ScaleLayout` or `NanFill`.
template <class Enum>
Enum choice(const char* key) {
  for (std::size_t index = 0; index < detail::name_count<Enum>; ++index) {
    if (is(key, detail::names<Enum>[index].name)) return static_cast<Enum>(index);
  }
  refuse(key);
}

/// Calls `body.operator()<value>()` with the argument as a constant, for use as a template
/// argument.
template <class Enum, class Body>
void with_choice(const char* key, const Body& body) {
  constexpr auto every = mxkit::detail::first_of<Enum, detail::name_count<Enum>>;
  mxkit::detail::with_constant<every>(choice<Enum>(key),
                                      [&]<Enum Value>() { body.template operator()<Value>(); });
}

/// Calls `body.operator()<T>()` with `Bf16`, `Fp16` or `float`, as the argument says.
template <class Body>
void with_value_type(const char* key, const Body& body) {
  if (is(key, "bf16")) return body.template operator()<Bf16>();
  if (is(key, "fp16")) return body.template operator()<Fp16>();
  require(key, "fp32");
  body.template operator()<float>();
}

inline TileShape tile_argument(const char* key) {
  const auto [rows, columns] = size_pair_argument(key);
  return {rows, columns};
}

/// The tensor as [all axes but the last, the last].
inline MatrixShape matrix_shape() { return {size_argument("rows"), size_argument("columns")}; }

/// An MX case's `MatrixShape` or `NonTailShape`. A case of the other kind is refused.
template <class Shape>
Shape mx_shape() {
  if constexpr (std::is_same_v<Shape, MatrixShape>) {
    require("kernel", "tail");
    return matrix_shape();
  } else {
    require("kernel", "nontail");
    return {size_argument("outer"), size_argument("length"), size_argument("inner"),
            size_argument("columns")};
  }
}

/// As mxkit's kernels take it: 0 for rows without gaps.
inline std::size_t stride_argument(const Pitch& pitch) {
  return pitch.stride == pitch.columns ? 0 : pitch.stride;
}

/// `pitch_of` for the values of a `MatrixShape` or a `NonTailShape`, whose stride it also sets.
template <class Shape>
Pitch pitch_values(Shape& shape) {
  detail::check_addressable(mxkit::detail::is_addressable(shape, 1));
  const Pitch pitch = pitch_of(mxkit::detail::row_count(shape), shape.columns);
  shape.value_stride = stride_argument(pitch);
  return pitch;
}

/// `pitch_of` for such a shape's codes, in bytes. It also sets `code_stride`.
template <class Shape>
Pitch pitch_codes(Shape& shape, Format format) {
  detail::check_addressable(mxkit::detail::is_addressable(shape, 1));
  const Pitch pitch = pitch_of(mxkit::detail::row_count(shape),
                               mxkit::detail::spec_of(format).bytes(shape.columns));
  shape.code_stride = stride_argument(pitch);
  return pitch;
}

inline MxOptions mx_options() {
  return {size_argument("block-size"), choice<ScaleLayout>("scale-layout"),
          choice<NanFill>("nan-fill"), real("amax-floor"), real("dst-type-max")};
}

}  // namespace mxkit::driver
