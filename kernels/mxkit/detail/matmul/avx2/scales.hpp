/// AVX2 back end: B's scale bytes, and scaling a k-block's sums.
#pragma once

#include "mxkit/detail/matmul/avx2/columns.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::avx2 {

/// B's scales are *moderate* if they are powers of two from 2^-63 to 2^64, and A's is from 2^-40 to
/// 2^40. A sum is 0, or between 2^-8 and 2^14, so no product of these overflows or is subnormal.
/// B's scale then only moves the exponent, and a fused multiply-add changes no rounding.
struct BlockScales {
  Floats values;
  bool are_moderate;
};

MXKIT_DETAIL_INLINE bool is_moderate(float scale_of_a) {
  return bits_of(scale_of_a) - bits_of(0x1p-40F) <= bits_of(0x1p40F) - bits_of(0x1p-40F);
}

MXKIT_DETAIL_INLINE Floats as_floats(const Words& bits) {
  return {
      {as_floats(bits.at[0]), as_floats(bits.at[1]), as_floats(bits.at[2]), as_floats(bits.at[3])}};
}

/// A byte shifted by 7 is the upper half of its float. The exceptions are 00, which is 2^-127, and
/// FF, which needs a lower half to be a NaN.
MXKIT_DETAIL_INLINE BlockScales e8m0_scales(__m256i bytes) {
  const __m256i zeros = _mm256_setzero_si256();
  const __m256i first = _mm256_srli_epi16(_mm256_unpacklo_epi8(zeros, bytes), 1);
  const __m256i others = _mm256_srli_epi16(_mm256_unpackhi_epi8(zeros, bytes), 1);
  if (_mm256_movemask_epi8(_mm256_add_epi8(bytes, bytes_of(64))) == -1) [[likely]]
    return {as_floats(joined({{zeros, first, zeros, others}})), true};
  const __m256i least = halves_of(bits_of(0x1p-127F) >> 16);
  const __m256i infinity = halves_of(infinity_bits<Bf16>);
  return {
      as_floats(joined({{_mm256_cmpeq_epi16(first, infinity), _mm256_max_epu16(first, least),
                         _mm256_cmpeq_epi16(others, infinity), _mm256_max_epu16(others, least)}})),
      false};
}

/// A code's fields in those of fp16 give its value over 256. Only a NaN's magnitude carries into
/// the top bit of the exponent when 1 is added.
MXKIT_DETAIL_INLINE Floats e4m3_values(__m256i bytes) {
  const __m256i ordered =
      _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
  Floats values;
  MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; i += 2) {
    const __m256i codes = _mm256_cvtepi8_epi16(i == 0 ? low_half(ordered) : high_half(ordered));
    const __m256i fields = _mm256_slli_epi16(codes, 7) & halves_of(0xBF80);
    const __m256i halves = fields | (_mm256_add_epi16(fields, halves_of(0x80)) & halves_of(0x4000));
    values.at[i] = _mm256_cvtph_ps(low_half(halves)) * 256.0F;
    values.at[i + 1] = _mm256_cvtph_ps(high_half(halves)) * 256.0F;
  }
  return values;
}

/// totals += (the two halves of a lane of `sums`) * unit * (of_a * of_b).
MXKIT_DETAIL_INLINE void add_scaled(Floats& totals, const Words& sums, float unit,
                                    const float* of_a, const BlockScales& of_b) {
  const auto sum_at = [&](size_t i) MXKIT_DETAIL_INLINED {
    return _mm256_cvtepi32_ps(_mm256_madd_epi16(sums.at[i], halves_of(1)));
  };
  if (of_b.are_moderate && is_moderate(*of_a)) [[likely]] {
    const __m256 factor = _mm256_broadcast_ss(of_a) * unit;
    MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
      totals.at[i] = _mm256_fmadd_ps(sum_at(i) * factor, of_b.values.at[i], totals.at[i]);
    }
    return;
  }
  MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
    totals.at[i] += settled((sum_at(i) * unit) * (of_b.values.at[i] * _mm256_broadcast_ss(of_a)));
  }
}

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
