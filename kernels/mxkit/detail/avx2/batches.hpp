/// AVX2 back end: its tag, and moving values between memory and floats, a batch of 32 at a time.
#pragma once

#include <immintrin.h>

#include "mxkit/detail/scalar/spans.hpp"

/// Before a loop over an array of vectors, so that the array stays in registers.
#define MXKIT_DETAIL_UNROLL _Pragma("GCC unroll 16")

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::avx2 {

struct Avx2 : scalar::Scalar {
  static constexpr bool is_avx2 = true;
};

inline constexpr size_t lanes = 8;
inline constexpr size_t batch = 32;
inline constexpr size_t vectors_a_batch = batch / lanes;

struct Floats {
  __m256 at[vectors_a_batch];
};
struct Words {
  __m256i at[vectors_a_batch];
};

MXKIT_DETAIL_INLINE __m128i load_half(const void* from) {
  return _mm_loadu_si128(static_cast<const __m128i*>(from));
}
MXKIT_DETAIL_INLINE __m256i load_whole(const void* from) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(from));
}
MXKIT_DETAIL_INLINE void store(void* to, __m128i bytes) {
  _mm_storeu_si128(static_cast<__m128i*>(to), bytes);
}
MXKIT_DETAIL_INLINE void store(void* to, __m256i bytes) {
  _mm256_storeu_si256(static_cast<__m256i*>(to), bytes);
}

MXKIT_DETAIL_INLINE __m128i low_half(__m256i both) { return _mm256_castsi256_si128(both); }
MXKIT_DETAIL_INLINE __m128i high_half(__m256i both) { return _mm256_extracti128_si256(both, 1); }
MXKIT_DETAIL_INLINE __m256i as_bits(__m256 values) { return _mm256_castps_si256(values); }
MXKIT_DETAIL_INLINE __m256 as_floats(__m256i bits) { return _mm256_castsi256_ps(bits); }

/// The same value in every lane of 8, 16 or 32 bits.
MXKIT_DETAIL_INLINE __m256i bytes_of(int value) {
  return _mm256_set1_epi8(static_cast<char>(value));
}
MXKIT_DETAIL_INLINE __m256i halves_of(int value) {
  return _mm256_set1_epi16(static_cast<std::int16_t>(value));
}
MXKIT_DETAIL_INLINE __m256i words_of(uint32_t value) {
  return _mm256_set1_epi32(static_cast<int>(value));
}

/// The two bytes at `from`, in every lane of 16 bits.
MXKIT_DETAIL_INLINE __m256i spread_pair(const void* from) {
  std::int16_t pair = 0;
  __builtin_memcpy(&pair, from, sizeof pair);
  return halves_of(pair);
}
/// The four bytes at `from`, in every lane of 32 bits.
MXKIT_DETAIL_INLINE __m256i spread_word(const void* from) {
  uint32_t word = 0;
  __builtin_memcpy(&word, from, sizeof word);
  return words_of(word);
}

MXKIT_DETAIL_INLINE __m256i low_nibbles(__m256i bytes) { return bytes & bytes_of(0x0F); }
MXKIT_DETAIL_INLINE __m256i high_nibbles(__m256i bytes) {
  return low_nibbles(_mm256_srli_epi16(bytes, 4));
}

/// The compiler can neither fuse nor reorder the operations on the two sides of this.
template <class Vector>
MXKIT_DETAIL_INLINE Vector settled(Vector value) {
  asm("" : "+x"(value));
  return value;
}

MXKIT_DETAIL_INLINE __m256 magnitudes(__m256 values) {
  return as_floats(as_bits(values) & words_of(f32_magnitude));
}

/// Calls `visit(first, length)` on each batch of `count` items. All but the last have a constant
/// length, which removes the copies below.
template <class Visit>
MXKIT_DETAIL_INLINE void for_each_batch(size_t count, Visit visit) {
  size_t first = 0;
  for (; first + batch <= count; first += batch) visit(first, batch);
  if (first != count) visit(first, count - first);
}

/// Returns `read(Whole items)`, of which those from `count` on are zeros.
template <size_t Whole, class T, class Read>
MXKIT_DETAIL_INLINE auto read_padded(const T* from, size_t count, Read read) {
  if (count == Whole) return read(from);
  T padded[Whole] = {};
  __builtin_memcpy(padded, from, count * sizeof(T));
  return read(padded);
}

/// Calls `write(room for Whole items)`, and keeps the first `count`.
template <size_t Whole, class T, class Write>
MXKIT_DETAIL_INLINE void write_cut(T* to, size_t count, Write write) {
  if (count == Whole) return write(to);
  T whole[Whole];
  write(whole);
  __builtin_memcpy(to, whole, count * sizeof(T));
}

MXKIT_DETAIL_INLINE __m256 load_values(const float* from) { return _mm256_loadu_ps(from); }
MXKIT_DETAIL_INLINE __m256 load_values(const Fp16* from) {
  return _mm256_cvtph_ps(load_half(from));
}
MXKIT_DETAIL_INLINE __m256 load_values(const Bf16* from) {
  return as_floats(_mm256_slli_epi32(_mm256_cvtepu16_epi32(load_half(from)), 16));
}

/// With zeros from `count` on.
template <class In>
MXKIT_DETAIL_INLINE Floats load_batch(const In* from, size_t count) {
  return read_padded<batch>(from, count, [](const In* whole) MXKIT_DETAIL_INLINED {
    return Floats{{load_values(whole), load_values(whole + lanes), load_values(whole + (2 * lanes)),
                   load_values(whole + (3 * lanes))}};
  });
}

/// These three take no NaN but the quiet one.
MXKIT_DETAIL_INLINE void store_values(float* to, __m256 values) { _mm256_storeu_ps(to, values); }
MXKIT_DETAIL_INLINE void store_values(Fp16* to, __m256 values) {
  store(to, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
}
MXKIT_DETAIL_INLINE void store_values(Bf16* to, __m256 values) {
  const __m256i is_odd = _mm256_srli_epi32(as_bits(values), 16) & words_of(1);
  const __m256i nudge = _mm256_add_epi32(is_odd, words_of(0x7FFF));
  const __m256i rounded = _mm256_srli_epi32(_mm256_add_epi32(as_bits(values), nudge), 16);
  store(to, _mm_packus_epi32(low_half(rounded), high_half(rounded)));
}

/// Every NaN becomes the type's quiet one.
template <class Out>
MXKIT_DETAIL_INLINE void store_batch(Out* to, const Floats& values, size_t count) {
  write_cut<batch>(to, count, [&](Out* whole) MXKIT_DETAIL_INLINED {
    MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
      const __m256 is_nan = _mm256_cmp_ps(values.at[i], values.at[i], _CMP_UNORD_Q);
      store_values(whole + (i * lanes),
                   _mm256_blendv_ps(values.at[i], as_floats(words_of(f32_nan)), is_nan));
    }
  });
}

/// A vector load that follows is served from one store, and need not wait for the cache.
inline void fill_floats(Avx2, float* values, size_t count, float value) {
  size_t done = 0;
  for (; done + lanes <= count; done += lanes)
    store_values(values + done, settled(_mm256_set1_ps(value)));
  for (; done < count; ++done) values[done] = value;
}

/// The largest magnitude of all that it takes. A NaN is the largest.
template <class In>
class LargestMagnitude {
 public:
  MXKIT_DETAIL_INLINE void take(__m256i bits) {
    largest_ = sizeof(In) == 4 ? _mm256_max_epu32(largest_, bits & words_of(f32_magnitude))
                               : _mm256_max_epu16(largest_, bits & halves_of(half_magnitude));
  }

  /// At most a batch.
  MXKIT_DETAIL_INLINE void take(const In* values, size_t count) {
    read_padded<batch>(values, count, [&](const In* whole) MXKIT_DETAIL_INLINED {
      MXKIT_DETAIL_UNROLL for (size_t i = 0; i < batch; i += sizeof(__m256i) / sizeof(In)) {
        take(load_whole(whole + i));
      }
    });
  }

  [[nodiscard]] MXKIT_DETAIL_INLINE In value() const {
    if constexpr (sizeof(In) == 4) {
      __m128i rest = _mm_max_epu32(low_half(largest_), high_half(largest_));
      rest = _mm_max_epu32(rest, _mm_unpackhi_epi64(rest, rest));
      return std::bit_cast<In>(_mm_cvtsi128_si32(_mm_max_epu32(rest, _mm_srli_epi64(rest, 32))));
    } else {
      const __m128i rest = _mm_max_epu16(low_half(largest_), high_half(largest_));
      return {static_cast<uint16_t>(~_mm_cvtsi128_si32(_mm_minpos_epu16(~rest)))};
    }
  }

 private:
  __m256i largest_ = _mm256_setzero_si256();
};

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
