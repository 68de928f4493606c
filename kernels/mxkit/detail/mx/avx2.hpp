/// AVX2 back end: MX quantisation with blocks along the rows.
#pragma once

#include "mxkit/detail/avx2/encode.hpp"
#include "mxkit/detail/mx/scalar.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::avx2 {

template <Round M>
MXKIT_DETAIL_INLINE __m256 scaled_values(__m256 values, __m256 factor) {
  const __m256 scaled = values * factor;
  if constexpr (M != Round::floor) return scaled;
  // Rounding down must still see a value whose product underflowed.
  const __m256 zeros = _mm256_setzero_ps();
  const __m256 is_lost = _mm256_andnot_ps(_mm256_cmp_ps(values, zeros, _CMP_EQ_OQ),
                                          _mm256_cmp_ps(scaled, zeros, _CMP_EQ_OQ));
  return as_floats(as_bits(scaled) | _mm256_srli_epi32(as_bits(is_lost), 31));
}

template <class Recipe, class In>
MXKIT_DETAIL_INLINE uint8_t block_scale(const Recipe& recipe, const In* values, size_t count) {
  LargestMagnitude<In> largest;
  for_each_batch(count, [&](size_t first, size_t length)
                            MXKIT_DETAIL_INLINED { largest.take(values + first, length); });
  return scalar::scale_for(recipe, bits_of(scalar::widen(largest.value())));
}

template <class Recipe, class In>
MXKIT_DETAIL_INLINE void encode_block(const In* values, uint8_t* codes, size_t count,
                                      uint8_t scale) {
  const __m256 factor = _mm256_set1_ps(power_of_two(f32_bias - scale));
  for_each_batch(count, [&](size_t first, size_t length) MXKIT_DETAIL_INLINED {
    Floats scaled = load_batch(values + first, length);
    MXKIT_DETAIL_UNROLL for (__m256& each : scaled.at) {
      each = scaled_values<Recipe::round>(each, factor);
    }
    store_codes<Recipe::format>(codes + Recipe::spec.bytes(first),
                                encode<Recipe::format, Recipe::round>(scaled), length);
  });
}

/// All scales come first, so that no block's codes wait for its own maximum.
template <class Recipe>
  requires std::is_same_v<typename Recipe::Convert, DefaultConvert>
void quantize_span(Avx2, const Recipe& recipe, const typename Recipe::Input* values, uint8_t* codes,
                   size_t count, uint8_t* scales, SpanRoom& room) {
  const auto for_each_block = [&, size = recipe.block_size](auto visit) MXKIT_DETAIL_INLINED {
    uint8_t* scale = scales;
    size_t first = 0;
    for (; size == batch && first + batch <= count; first += batch) visit(first, batch, scale++);
    for (; first < count; first += size) visit(first, lesser(size, count - first), scale++);
  };
  for_each_block([&](size_t first, size_t length, uint8_t* scale) MXKIT_DETAIL_INLINED {
    *scale = block_scale(recipe, values + first, length);
  });
  for_each_block([&](size_t first, size_t length, uint8_t* scale) MXKIT_DETAIL_INLINED {
    uint8_t* const to = codes + Recipe::spec.bytes(first);
    if (*scale != nan_scale) return encode_block<Recipe>(values + first, to, length, *scale);
    quantize_span(scalar::Scalar{}, recipe, values + first, to, length, scale, room);
  });
}

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
