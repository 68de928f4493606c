/// AVX2 back end: preparing A as integers.
///
/// A column's sum over a k-block is kept as two sums of 16 bits, one for each half of the octets.
/// Each has at most 16 products of at most 12 * 128, so it fits. It may wrap round on the way,
/// until A's *notes* take away what `b_offset` has added.
#pragma once

#include "mxkit/detail/matmul/avx2/weights.hpp"
#include "mxkit/detail/pack/scalar.hpp"

namespace mxkit::detail::avx2 {

/// The bytes of `Prepared::notes` for so many elements.
constexpr size_t note_bytes(size_t elements) { return elements / k_step * sizeof(uint32_t); }

/// A batch of a line of A from `k` on, in steps, with zeros beyond the line's end.
MXKIT_DETAIL_INLINE __m256i load_steps(const StoredCodes& from, Format format, size_t line,
                                       size_t k) {
  const bool is_whole = !from.nontail && k + batch <= from.k;
  if (is_whole && !from.nibbles) return load_whole(from.codes + (line * from.stride) + k);
  __m256i codes;
  if (is_whole) {
    const __m256i pairs =
        _mm256_cvtepu8_epi16(load_half(from.codes + (line * from.stride) + (k / 2)));
    codes = low_nibbles(pairs | _mm256_slli_epi16(pairs, 4));
  } else {
    uint8_t bytes[batch];
    for (size_t i = 0; i < batch; ++i)
      bytes[i] = static_cast<uint8_t>(scalar::code_at(from, line, k + i));
    codes = load_whole(bytes);
  }
  if (!from.nibbles) return codes;
  return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load_half(nibble_steps(format))), codes);
}

/// Each octet's even k come before its odd ones. Each step has a note for both its sums.
inline void prepare_integers(const StoredCodes from, Format format, Range lines, Range ks,
                             const Prepared a, size_t at) {
  const __m256i evens_first = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15));
  for (size_t line = lines.begin; line < lines.end; ++line, at += a.pitch) {
    for (size_t done = 0; done < ks.size(); done += batch) {
      const __m256i steps =
          _mm256_shuffle_epi8(load_steps(from, format, line, ks.begin + done), evens_first);
      store(a.integers + at + done, steps);
      __m256i added = _mm256_maddubs_epi16(bytes_of(b_offset), steps);
      added = _mm256_add_epi16(added, _mm256_unpackhi_epi64(added, added));
      added = _mm256_add_epi16(added, _mm256_srli_epi64(added, 32));
      const __m128i of_steps = _mm_unpacklo_epi32(low_half(added), high_half(added));
      _mm_storeu_si64(a.notes + note_bytes(at + done),
                      _mm_sub_epi16(_mm_setzero_si128(), of_steps));
    }
  }
}

/// The notes of a k-block of `Length`, added up, in every lane.
template <size_t Length>
MXKIT_DETAIL_INLINE __m256i notes_at(const uint8_t* notes) {
  if constexpr (Length == k_step) return spread_word(notes);
  return _mm256_add_epi16(spread_word(notes), spread_word(notes + note_bytes(k_step)));
}

}  // namespace mxkit::detail::avx2
