/// AVX2 back end: the order of a panel's columns in four vectors of 32 bits.
///
/// Vector `i` has the four columns from 4i on, and the four from 16 + 4i on. AVX2 interleaves each
/// half of a vector by itself, so widening a row of bytes gives that order.
#pragma once

#include "mxkit/detail/avx2/batches.hpp"

namespace mxkit::detail::avx2 {

/// From 16 bits for each column to 32. `pairs` has the low and the high halves of the columns 0-7
/// and 16-23, and then those of the others.
MXKIT_DETAIL_INLINE Words joined(const Words& pairs) {
  return {{_mm256_unpacklo_epi16(pairs.at[0], pairs.at[1]),
           _mm256_unpackhi_epi16(pairs.at[0], pairs.at[1]),
           _mm256_unpacklo_epi16(pairs.at[2], pairs.at[3]),
           _mm256_unpackhi_epi16(pairs.at[2], pairs.at[3])}};
}

MXKIT_DETAIL_INLINE __m256 low_halves(__m256 one, __m256 other) {
  return _mm256_permute2f128_ps(one, other, 0x20);
}
MXKIT_DETAIL_INLINE __m256 high_halves(__m256 one, __m256 other) {
  return _mm256_permute2f128_ps(one, other, 0x31);
}

/// A row of sums in memory has its columns in rising order.
MXKIT_DETAIL_INLINE Floats load_totals(const float* from) {
  const Floats row = load_batch(from, batch);
  return {{low_halves(row.at[0], row.at[2]), high_halves(row.at[0], row.at[2]),
           low_halves(row.at[1], row.at[3]), high_halves(row.at[1], row.at[3])}};
}

MXKIT_DETAIL_INLINE void store_totals(float* to, const Floats& totals) {
  store_values(to, low_halves(totals.at[0], totals.at[1]));
  store_values(to + lanes, low_halves(totals.at[2], totals.at[3]));
  store_values(to + (2 * lanes), high_halves(totals.at[0], totals.at[1]));
  store_values(to + (3 * lanes), high_halves(totals.at[2], totals.at[3]));
}

}  // namespace mxkit::detail::avx2
