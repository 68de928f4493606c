/// Scalar back end: quantisation with float scales.
#pragma once

#include "mxkit/detail/scalar/spans.hpp"
#include "mxkit/detail/tiled/patch.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::scalar {

template <class In>
void measure_tiles(Scalar, const TilePatch<In>& patch, size_t count, In* maxima) {
  for (size_t index = 0; index < count; ++index) {
    const TilePatch<In> tile = patch.tiles({index, index + 1});
    BitsOf<In> largest = 0;
    for (size_t row = 0; row < tile.shape.rows; ++row) {
      const In* values = tile.values + (row * tile.shape.value_stride);
      for (size_t column = 0; column < tile.shape.columns; ++column)
        largest = greater(largest, std::bit_cast<BitsOf<In>>(values[column]) & magnitude_mask<In>);
    }
    maxima[index] = std::bit_cast<In>(largest);
  }
}

template <class In, class Scale>
void scale_tiles(Scalar, const In* maxima, size_t count, float largest, Scale* stored,
                 float* scales) {
  for (size_t tile = 0; tile < count; ++tile) {
    const float amax = widen(maxima[tile]);
    store_value(stored + tile, bits_of(amax) < f32_infinity ? amax / largest : float_of(f32_nan));
    if (widen(stored[tile]) == 0) store_value(stored + tile, 1);
    scales[tile] = widen(stored[tile]);
  }
}

template <Format F, class In>
void encode_tiles(Scalar, const TilePatch<In>& patch, size_t count, const float* scales) {
  for (size_t index = 0; index < count; ++index) {
    const TilePatch<In> tile = patch.tiles({index, index + 1});
    for (size_t row = 0; row < tile.shape.rows; ++row) {
      const In* values = tile.values + (row * tile.shape.value_stride);
      uint8_t* codes = tile.codes + (row * tile.shape.code_stride);
      for (size_t column = 0; column < tile.shape.columns; ++column)
        codes[column] = cast<F>(widen(values[column]) / scales[index]);
    }
  }
}

}  // namespace mxkit::detail::scalar
MXKIT_DETAIL_IEEE_END
