/// AVX2 back end: B's scale bytes, and scaling a k-block's sums.
///
/// A's scale is *moderate* from 2^-40 to 2^40. B's are if they are e8m0 from 2^-63 to 2^64, or e4m3
/// that is neither negative nor a NaN. A sum is 0, or between 2^-8 and 2^14, so no product of these
/// overflows or is subnormal. Powers of two may then be applied in any order, and that includes an
/// e8m0 scale in a fused multiply-add.
#pragma once

#include "mxkit/detail/matmul/avx2/columns.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::avx2 {

template <ScaleType Type>
struct BlockScales {
  /// A scale is this times its float in `values`.
  static constexpr float factor = Type == ScaleType::e4m3 ? 256 : 1;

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

/// Each byte shifted by 7, for the columns 0-7 and 16-23 and for the others.
struct ShiftedBytes {
  __m256i first;
  __m256i others;

  MXKIT_DETAIL_INLINE explicit ShiftedBytes(__m256i bytes)
      : first(_mm256_srli_epi16(_mm256_unpacklo_epi8(_mm256_setzero_si256(), bytes), 1)),
        others(_mm256_srli_epi16(_mm256_unpackhi_epi8(_mm256_setzero_si256(), bytes), 1)) {}
};

/// A shifted byte is the upper half of its float. The exceptions are 00, which is 2^-127, and FF,
/// which needs a lower half to be a NaN.
MXKIT_DETAIL_INLINE BlockScales<ScaleType::e8m0> e8m0_scales(__m256i bytes) {
  const auto [first, others] = ShiftedBytes(bytes);
  const __m256i zeros = _mm256_setzero_si256();
  if (_mm256_movemask_epi8(_mm256_add_epi8(bytes, bytes_of(64))) == -1) [[likely]]
    return {as_floats(joined({{zeros, first, zeros, others}})), true};
  const __m256i least = halves_of(bits_of(0x1p-127F) >> 16);
  const __m256i infinity = halves_of(infinity_bits<Bf16>);
  return {
      as_floats(joined({{_mm256_cmpeq_epi16(first, infinity), _mm256_max_epu16(first, least),
                         _mm256_cmpeq_epi16(others, infinity), _mm256_max_epu16(others, least)}})),
      false};
}

/// A shifted byte is the fp16 of its value over 256, which takes no subnormal arithmetic to widen.
/// A sign must move up by one bit, and a NaN needs the exponent's top bit.
MXKIT_DETAIL_INLINE BlockScales<ScaleType::e4m3> e4m3_scales(__m256i bytes) {
  auto [first, others] = ShiftedBytes(bytes);
  const bool are_moderate = _mm256_movemask_epi8(_mm256_adds_epu8(bytes, bytes_of(1))) == 0;
  if (!are_moderate) [[unlikely]] {
    const auto corrected = [](__m256i halves) MXKIT_DETAIL_INLINED {
      const __m256i fields = _mm256_add_epi16(halves, halves & halves_of(0x4000));
      return fields | (_mm256_add_epi16(fields, halves_of(0x80)) & halves_of(0x4000));
    };
    first = corrected(first);
    others = corrected(others);
  }
  first = _mm256_permute4x64_epi64(first, 0xD8);
  others = _mm256_permute4x64_epi64(others, 0xD8);
  return {{{_mm256_cvtph_ps(low_half(first)), _mm256_cvtph_ps(high_half(first)),
            _mm256_cvtph_ps(low_half(others)), _mm256_cvtph_ps(high_half(others))}},
          are_moderate};
}

/// totals += sums * unit * (A's scale * B's scale).
template <ScaleType Type>
MXKIT_DETAIL_INLINE void add_scaled(Floats& totals, const Words& sums, float unit,
                                    const float* of_a, const BlockScales<Type>& of_b) {
  const auto sum_at = [&](size_t i) MXKIT_DETAIL_INLINED { return _mm256_cvtepi32_ps(sums.at[i]); };
  const __m256 a_scale = _mm256_broadcast_ss(of_a);
  if (of_b.are_moderate && is_moderate(*of_a)) [[likely]] {
    const __m256 factor = a_scale * (unit * of_b.factor);
    MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
      totals.at[i] = Type == ScaleType::e8m0
                         ? _mm256_fmadd_ps(sum_at(i) * factor, of_b.values.at[i], totals.at[i])
                         : totals.at[i] + settled(sum_at(i) * (of_b.values.at[i] * factor));
    }
    return;
  }
  MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
    totals.at[i] += settled((sum_at(i) * unit) * ((of_b.values.at[i] * of_b.factor) * a_scale));
  }
}

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
