/// AVX2 back end: preparing A as integers, and the inner loop.
///
/// A column's sum over a k-block is kept in two halves of 16 bits. Each has at most 16 products of
/// at most 12 * 128, so it fits. It starts at minus what raising the weights will add, and may wrap
/// round on the way.
#pragma once

#include "mxkit/detail/matmul/avx2/weights.hpp"
#include "mxkit/detail/pack/scalar.hpp"

MXKIT_DETAIL_IEEE_BEGIN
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

/// Each octet's even k come before its odd ones. A step's note is where its sums' halves start.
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

/// Adds `k_blocks` of `Length` to the totals of `Rows` rows from `row` on.
template <size_t Rows, size_t Length, class Reader>
MXKIT_DETAIL_INLINE void add_rows(Reader weights, size_t k_blocks, const Target& target, size_t row,
                                  float unit) {
  const size_t pitch = Rows == 1 ? target.a->pitch : tile_pitch_bytes;
  const size_t element = target.element + (row * pitch);
  const std::int8_t* of_a = target.a->integers + element;
  const uint8_t* notes = target.a->notes + note_bytes(element);
  const float* a_scales = target.scales + row;
  const size_t scale_stride = target.k_block_stride;
  float* const stored = target.sums.totals + (row * panel_width);
  const auto half_at = [&](size_t r, size_t i, size_t half) {
    return stored + (r * panel_width) + (half * panel_width / 2) + (i * lanes / 2);
  };

  Floats totals[Rows];
  MXKIT_DETAIL_UNROLL for (size_t r = 0; r < Rows; ++r) {
    MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
      totals[r].at[i] = _mm256_loadu2_m128(half_at(r, i, 1), half_at(r, i, 0));
    }
  }
  for (; k_blocks != 0; --k_blocks, notes += note_bytes(Length), a_scales += scale_stride) {
    Words sums[Rows];
    MXKIT_DETAIL_UNROLL for (size_t r = 0; r < Rows; ++r) {
      const uint8_t* const note = notes + (r * note_bytes(pitch));
      __m256i start = spread_word(note);
      if constexpr (Length != k_step)
        start = _mm256_add_epi16(start, spread_word(note + note_bytes(k_step)));
      sums[r] = {{start, start, start, start}};
    }
    MXKIT_DETAIL_UNROLL for (size_t k = 0; k < Length; k += octet, of_a += octet) {
      weights.next_octet([&](size_t i, size_t is_odd, __m256i of_b) MXKIT_DETAIL_INLINED {
        MXKIT_DETAIL_UNROLL for (size_t r = 0; r < Rows; ++r) {
          const __m256i four = spread_word(of_a + (r * pitch) + (is_odd * octet / 2));
          sums[r].at[i] =
              settled(_mm256_add_epi16(sums[r].at[i], _mm256_maddubs_epi16(of_b, four)));
        }
      });
    }
    const Floats b_scales = weights.next_scales();
    MXKIT_DETAIL_UNROLL for (size_t r = 0; r < Rows; ++r) {
      MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
        const __m256 sum = _mm256_cvtepi32_ps(_mm256_madd_epi16(sums[r].at[i], halves_of(1)));
        totals[r].at[i] += settled((sum * unit) * (b_scales.at[i] * a_scales[r]));
      }
    }
  }
  MXKIT_DETAIL_UNROLL for (size_t r = 0; r < Rows; ++r) {
    MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
      _mm256_storeu2_m128(half_at(r, i, 1), half_at(r, i, 0), totals[r].at[i]);
    }
  }
}

template <size_t Length, bool IsPacked>
[[gnu::noinline]] void add_rows_directly(const MatmulRecipe& recipe, const Chunk& chunk,
                                         const Target& target) {
  for (size_t row = 0; row < target.rows; ++row) {
    add_rows<1, Length>(PanelReader<IsPacked>(recipe, chunk), chunk.k_blocks, target, row,
                        recipe.method.unit);
  }
}

/// Two rows share each load of weights. A third would leave too few registers.
template <size_t Length, bool IsPacked>
[[gnu::noinline]] void add_rows_by_tile(const MatmulRecipe& recipe, const Chunk& chunk,
                                        const Target& target) {
  DecodedChunk decoded;
  decoded.fill<Length>(PanelReader<IsPacked>(recipe, chunk), chunk.k_blocks);
  size_t row = 0;
  for (; row + 2 <= target.rows; row += 2)
    add_rows<2, Length>(decoded.reader(), chunk.k_blocks, target, row, recipe.method.unit);
  if (row != target.rows)
    add_rows<1, Length>(decoded.reader(), chunk.k_blocks, target, row, recipe.method.unit);
}

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
