/// AVX2 back end: casting a batch of scaled values to codes.
#pragma once

#include "mxkit/detail/avx2/batches.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::avx2 {

/// Rounds the magnitudes `steps` as `M` rounds the values that `signs` has the signs of.
template <Round M>
MXKIT_DETAIL_INLINE __m256i round_steps(__m256 steps, __m256 signs) {
  if constexpr (M == Round::away) {
    // Adding a half first would round.
    return _mm256_srli_epi32(_mm256_add_epi32(_mm256_cvttps_epi32(steps + steps), words_of(1)), 1);
  } else if constexpr (M == Round::floor) {
    return _mm256_cvttps_epi32(_mm256_blendv_ps(steps, _mm256_ceil_ps(steps), signs));
  } else {
    return _mm256_cvtps_epi32(steps);
  }
}

/// A magnitude is a whole number of its binade's steps, and subnormals have the steps of the first
/// normal binade. Its code is that number, after `1 << mantissa_bits` codes for each binade that
/// lies between.
template <Format F, Round M>
MXKIT_DETAIL_INLINE __m256i magnitude_codes(__m256 values) {
  constexpr int mantissa_bits = spec_of(F).mantissa_bits;
  constexpr uint32_t first_binade = bits_of(power_of_two(1 - spec_of(F).bias));
  const __m256 clamped = _mm256_min_ps(magnitudes(values), _mm256_set1_ps(largest_value<F>));
  constexpr uint32_t first_steps_a_unit =
      bits_of(power_of_two(mantissa_bits - 1 + spec_of(F).bias));
  __m256i between = _mm256_setzero_si256();
  if constexpr (bits_of(largest_value<F>) > (first_binade | f32_mantissa)) {
    between = _mm256_subs_epu16(as_bits(clamped) & words_of(f32_infinity), words_of(first_binade));
  }
  const __m256 steps = clamped * as_floats(_mm256_sub_epi32(words_of(first_steps_a_unit), between));
  return _mm256_add_epi32(round_steps<M>(steps, values),
                          _mm256_srli_epi32(between, f32_mantissa_bits - mantissa_bits));
}

/// Saturates each word to a signed byte. The bytes come in groups of four, in the order 0, 2, 4, 6,
/// 1, 3, 5, 7.
MXKIT_DETAIL_INLINE __m256i narrowed(const Words& words) {
  return _mm256_packs_epi16(_mm256_packs_epi32(words.at[0], words.at[1]),
                            _mm256_packs_epi32(words.at[2], words.at[3]));
}

/// A code in each byte. No value may be a NaN.
template <Format F, Round M>
MXKIT_DETAIL_INLINE __m256i encode(const Floats& values) {
  constexpr FormatSpec spec = spec_of(F);
  Words of_magnitudes;
  Words bits;
  MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
    of_magnitudes.at[i] = magnitude_codes<F, M>(values.at[i]);
    bits.at[i] = as_bits(values.at[i]);
  }
  __m256i codes = narrowed(of_magnitudes);
  const __m256i signs = narrowed(bits);
  if constexpr (spec.is_integer) {
    codes = _mm256_sign_epi8(codes, signs);
  } else {
    const __m256i zeros = _mm256_setzero_si256();
    __m256i is_signed = _mm256_cmpgt_epi8(zeros, signs);
    if constexpr (!spec.has_negative_zero()) is_signed &= _mm256_cmpgt_epi8(codes, zeros);
    codes |= is_signed & bytes_of(spec.sign_bit());
  }
  return _mm256_permutevar8x32_epi32(codes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

/// Writes the first `count` codes. After an odd count of 4-bit ones, the next code must be 0.
template <Format F>
MXKIT_DETAIL_INLINE void store_codes(uint8_t* to, __m256i codes, size_t count) {
  constexpr FormatSpec spec = spec_of(F);
  write_cut<spec.bytes(batch)>(to, spec.bytes(count), [&](uint8_t* whole) MXKIT_DETAIL_INLINED {
    if constexpr (is_nibble(F)) {
      const __m256i pairs = _mm256_maddubs_epi16(codes, halves_of(0x1001));
      store(whole, _mm_packus_epi16(low_half(pairs), high_half(pairs)));
    } else {
      store(whole, codes);
    }
  });
}

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
