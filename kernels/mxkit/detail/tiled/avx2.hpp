/// AVX2 back end: quantisation with float scales.
#pragma once

#include "mxkit/detail/avx2/encode.hpp"
#include "mxkit/detail/tiled/scalar.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::avx2 {

/// Calls `visit(values, codes, length)` on each batch of each row of one of the patch's tiles.
template <class In, class Visit>
MXKIT_DETAIL_INLINE void for_each_tile_batch(const TilePatch<In>& patch, size_t index,
                                             Visit visit) {
  const TilePatch<In> tile = patch.tiles({index, index + 1});
  for (size_t row = 0; row < tile.shape.rows; ++row) {
    for_each_batch(tile.shape.columns, [&](size_t first, size_t length) MXKIT_DETAIL_INLINED {
      visit(tile.values + (row * tile.shape.value_stride) + first,
            tile.codes + (row * tile.shape.code_stride) + first, length);
    });
  }
}

template <class In>
void measure_tiles(Avx2, const TilePatch<In> patch, size_t count, In* maxima) {
  for (size_t index = 0; index < count; ++index) {
    LargestMagnitude<In> largest;
    for_each_tile_batch(patch, index,
                        [&](const In* values, uint8_t*, size_t length)
                            MXKIT_DETAIL_INLINED { largest.take(values, length); });
    maxima[index] = largest.value();
  }
}

/// Only a tile whose scale is a NaN can have a quotient that is one.
template <Format F, class In>
void encode_tiles(Avx2, const TilePatch<In> patch, size_t count, const float* scales) {
  for (size_t index = 0; index < count; ++index) {
    if (scalar::is_nan(scales[index])) {
      encode_tiles<F>(scalar::Scalar{}, patch.tiles({index, index + 1}), 1, scales + index);
      continue;
    }
    const __m256 scale = _mm256_set1_ps(scales[index]);
    const auto divide = [&](const In* values, uint8_t* codes, size_t length) MXKIT_DETAIL_INLINED {
      Floats quotients = load_batch(values, length);
      MXKIT_DETAIL_UNROLL for (__m256& each : quotients.at) each /= scale;
      store_codes<F>(codes, encode<F, Round::rint>(quotients), length);
    };
    for_each_tile_batch(patch, index, divide);
  }
}

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
