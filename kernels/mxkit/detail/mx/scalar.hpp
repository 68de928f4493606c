/// Scalar back end: MX quantisation.
#pragma once

#include "mxkit/detail/mx/recipe.hpp"
#include "mxkit/detail/scalar/spans.hpp"

namespace mxkit::detail::scalar {

/// `amax` is the bits of a block's largest magnitude.
template <class Recipe>
MXKIT_DETAIL_INLINE uint8_t scale_for(const Recipe& recipe, uint32_t amax) {
  if (amax >= f32_infinity) return nan_scale;
  if (amax == 0) return 0;
  int scale = static_cast<int>((amax + Recipe::carry) >> 23) - Recipe::spec.emax();
  if constexpr (Recipe::divides) {
    const uint32_t ratio = bits_of(float_of(greater(amax, recipe.amax_floor)) * recipe.reciprocal);
    scale = ratio <= bits_of(0x1p-127F) ? 0 : static_cast<int>((ratio + f32_mantissa) >> 23);
  }
  return static_cast<uint8_t>(lesser(greater(scale, 0), 254));
}

template <class Recipe>
uint8_t element_code(const Recipe& recipe, float value, uint8_t scale) {
  if (scale == nan_scale) return recipe.nan_fill;
  float scaled = value * power_of_two(127 - scale);
  // Rounding down must still see a value whose product underflowed.
  if (scaled == 0 && value != 0) scaled = float_of(bits_of(scaled) | 1);
  if constexpr (std::is_same_v<typename Recipe::Convert, DefaultConvert>) {
    return cast<Recipe::format, Recipe::round>(scaled);
  } else {
    return Recipe::Convert::template convert<Recipe::format, Recipe::round>(scaled);
  }
}

template <class Recipe>
void quantize_span(Scalar, const Recipe& recipe, const typename Recipe::Input* values,
                   uint8_t* codes, size_t count, uint8_t* scales, SpanRoom&) {
  for (size_t first = 0; first < count; first += recipe.block_size) {
    const size_t end = lesser(first + recipe.block_size, count);
    const uint8_t scale =
        scale_for(recipe, span_amax(Scalar{}, values + first, end - first, std::false_type()));
    *scales++ = scale;
    for (size_t i = first; i < end; ++i) {
      store_code(Recipe::spec, codes, i, element_code(recipe, widen(values[i]), scale));
    }
  }
}

template <class Recipe, size_t Width>
void quantize_strip(Scalar, const Recipe& recipe, const Rows<Recipe>& rows, size_t columns,
                    uint8_t* scales, Sharing<Width>) {
  for (size_t first = 0; first < columns; first += Width) {
    const size_t end = lesser(first + Width, columns);
    uint32_t amax = 0;
    for (size_t column = first; column < end; ++column) {
      amax = greater(amax, span_amax(Scalar{}, rows.values + column, rows.count, std::false_type(),
                                     rows.value_stride));
    }
    for (size_t column = first; column < end; ++column) scales[column] = scale_for(recipe, amax);
  }
  for (size_t row = 0; row < rows.count; ++row) {
    for (size_t column = 0; column < columns; ++column) {
      const float value = widen(rows.values[(row * rows.value_stride) + column]);
      store_code(Recipe::spec, rows.codes + (row * rows.code_stride), column,
                 element_code(recipe, value, scales[column]));
    }
  }
}

}  // namespace mxkit::detail::scalar
