/// Scalar back end: NVFP4 quantisation.
#pragma once

#include "mxkit/detail/nvfp4/recipe.hpp"
#include "mxkit/detail/scalar/spans.hpp"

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

template <class In, Round M>
void nvfp4_reciprocals(Scalar, float decode_scale, Nvfp4Recipe<In, M>& recipe) {
  for (size_t code = 0; code < nvfp4_scale_codes; ++code) {
    recipe.reciprocals[code] = lesser(
        opaque_quotient(1, code_table<Format::e4m3>.values[code] * decode_scale), f32_largest);
  }
}

/// The one scale of all the band's elements.
template <class In, Round M>
uint8_t scale_of(const Nvfp4Recipe<In, M>& recipe, const Band<In>& band) {
  uint32_t amax = 0;
  for (size_t row = 0; row < band.rows; ++row) {
    amax = greater(amax, span_amax(Scalar{}, band.values + (row * band.stride), band.columns,
                                   std::true_type()));
  }
  return cast<Format::e4m3>(float_of(amax) * recipe.amax_to_scale);
}

/// Up to 16 values, `stride` apart.
template <class In, Round M>
void encode_block(const Nvfp4Recipe<In, M>& recipe, const In* values, size_t stride, size_t count,
                  uint8_t scale, const CodePlace& to) {
  PhiloxBlock random{};
  for (size_t i = 0; i < count; ++i) {
    const float scaled = widen(values[i * stride]) * recipe.reciprocals[scale];
    uint8_t code = 0;
    if constexpr (M == Round::stochastic) {
      const uint64_t element = to.element + i;
      if (i == 0 || element % 16 == 0) {
        random = philox({{static_cast<uint32_t>(element >> 4), static_cast<uint32_t>(element >> 36),
                          to.output, 0}},
                        recipe.seed);
      }
      code = cast_stochastically(
          scaled, static_cast<uint8_t>(random.words[element % 16 / 4] >> (element % 4 * 8)));
    } else {
      code = cast<Format::e2m1>(scaled);
    }
    store_code(spec_of(Format::e2m1), to.codes, i, code);
  }
}

template <class In, Round M>
void nvfp4_span(Scalar, const Nvfp4Recipe<In, M>& recipe, const In* values, size_t count,
                const CodePlace& to, uint8_t* scales) {
  for (size_t first = 0; first < count; first += nvfp4_block, ++scales) {
    const size_t length = lesser(nvfp4_block, count - first);
    *scales = scale_of(recipe, Band<In>{values + first, 0, 1, length});
    encode_block(recipe, values + first, 1, length, *scales, to.at(0, first));
  }
}

template <class In, Round M>
void nvfp4_band(Scalar, const Nvfp4Recipe<In, M>& recipe, const Band<In>& band,
                const CodePlace& rowwise, const CodePlace& columnwise, uint8_t* scales) {
  const size_t width = recipe.tiles ? nvfp4_block : 1;
  for (size_t first = 0; first < band.columns; first += width) {
    const Band<In> slice = band.slice({first, first + width});
    const uint8_t scale = scale_of(recipe, slice);
    for (size_t column = first; column < first + slice.columns; ++column) {
      scales[column] = scale;
      if (columnwise.codes == nullptr) continue;
      encode_block(recipe, band.values + column, band.stride, band.rows, scale,
                   columnwise.at(column, 0));
    }
    for (size_t row = 0; row < band.rows && rowwise.codes != nullptr; ++row) {
      encode_block(recipe, slice.values + (row * band.stride), 1, slice.columns, scale,
                   rowwise.at(row, first));
    }
  }
}

}  // namespace mxkit::detail::scalar
MXKIT_DETAIL_IEEE_END
