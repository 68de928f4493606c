/// Scalar back end: NVFP4 quantisation.
#pragma once

#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/nvfp4_recipe.hpp"
#include "mxkit/detail/scalar/amax.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::scalar {

struct PhiloxBlock {
  uint32_t words[4];
};

constexpr PhiloxBlock philox(PhiloxBlock block, uint64_t seed) {
  auto low_key = static_cast<uint32_t>(seed);
  auto high_key = static_cast<uint32_t>(seed >> 32);
  for (int round = 0; round < philox_rounds; ++round) {
    const uint64_t first = uint64_t{philox_multipliers[0]} * block.words[0];
    const uint64_t second = uint64_t{philox_multipliers[1]} * block.words[2];
    block = {{static_cast<uint32_t>(second >> 32) ^ block.words[1] ^ low_key,
              static_cast<uint32_t>(second),
              static_cast<uint32_t>(first >> 32) ^ block.words[3] ^ high_key,
              static_cast<uint32_t>(first)}};
    low_key += philox_key_steps[0];
    high_key += philox_key_steps[1];
  }
  return block;
}

constexpr uint8_t cast_stochastically(float value, uint8_t random) {
  if (is_nan(value)) return spec_of(Format::e2m1).nan_code;
  // The magnitude's place among the codes, with eight more bits.
  const float magnitude = lesser(float_of(magnitude_of(value)), 6);
  const uint32_t place = magnitude < 1 ? static_cast<uint32_t>(magnitude * 512)
                                       : (bits_of(magnitude) - bits_of(0.5F)) >> 14;
  return static_cast<uint8_t>(((place + random) >> 8) | (is_negative(value) ? 8U : 0U));
}

inline void nvfp4_reciprocals(Scalar, float decode_scale, float* reciprocals) {
  for (size_t code = 0; code < nvfp4_scale_codes; ++code) {
    reciprocals[code] =
        lesser(1 / (code_table<Format::e4m3>.values[code] * decode_scale), f32_largest);
  }
}

/// The scales of a span's blocks, each taken over `rows` spans that lie `row_stride` apart.
template <class In>
void nvfp4_scales(Scalar, const Nvfp4Recipe& recipe, const Span<In>& span, size_t rows,
                  size_t row_stride, uint8_t* scales) {
  for (size_t first = 0; first < span.count; first += nvfp4_block) {
    const size_t count = lesser(nvfp4_block, span.count - first);
    uint32_t amax = 0;
    for (size_t row = 0; row < rows; ++row) {
      const In* block = span.values + (row * row_stride) + (first * span.stride);
      amax = greater(amax, span_amax(Scalar{}, block, count, std::true_type(), span.stride));
    }
    *scales++ = cast<Format::e4m3>(float_of(amax) * recipe.amax_to_scale);
  }
}

template <Round M, class In>
void nvfp4_encode(Scalar, std::integral_constant<Round, M>, const Nvfp4Recipe& recipe,
                  const Span<In>& span, const uint8_t* scales, const RandomStream& stream,
                  uint8_t* codes) {
  PhiloxBlock random{};
  for (size_t i = 0; i < span.count; ++i) {
    const float scaled =
        widen(span.values[i * span.stride]) * recipe.reciprocals[scales[i / nvfp4_block]];
    uint8_t code = 0;
    if constexpr (M == Round::stochastic) {
      const uint64_t element = stream.first_element + i;
      if (i == 0 || element % 16 == 0) {
        random = philox({{static_cast<uint32_t>(element >> 4), static_cast<uint32_t>(element >> 36),
                          stream.output, 0}},
                        stream.seed);
      }
      code = cast_stochastically(
          scaled, static_cast<uint8_t>(random.words[element % 16 / 4] >> (element % 4 * 8)));
    } else {
      code = cast<Format::e2m1>(scaled);
    }
    store_code(spec_of(Format::e2m1), codes, i, code);
  }
}

}  // namespace mxkit::detail::scalar
MXKIT_DETAIL_IEEE_END
