/// AVX2 back end: from a chunk of 4-bit weights to the vectors that the inner loop multiplies.
///
/// `vpmaddubsw` multiplies unsigned bytes by signed ones, and adds neighbours. So a weight is its
/// steps plus `b_offset`, and a lane of 32 bits holds four weights of one column: the even k of an
/// *octet* of k, or its odd k. Vector `i` has the columns from 4i and from 16 + 4i on, four of
/// each, which is the order that AVX2's interleaving gives.
#pragma once

#include "mxkit/detail/avx2/batches.hpp"
#include "mxkit/detail/matmul/recipe.hpp"
#include "mxkit/detail/matmul/steps.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::avx2 {

inline constexpr size_t octet = 8;
/// The largest magnitude of any 4-bit code, in steps.
inline constexpr int b_offset = 12;

/// From pairs of bytes for the columns 0-7 and 16-23, and for the others, to their vectors.
MXKIT_DETAIL_INLINE Words joined(__m256i low_of_first, __m256i high_of_first, __m256i low_of_others,
                                 __m256i high_of_others) {
  return {{_mm256_unpacklo_epi16(low_of_first, high_of_first),
           _mm256_unpackhi_epi16(low_of_first, high_of_first),
           _mm256_unpacklo_epi16(low_of_others, high_of_others),
           _mm256_unpackhi_epi16(low_of_others, high_of_others)}};
}

/// A byte shifted by 7 is its value as bf16, but for 00, which is 2^-127, and FF, which would be
/// Inf.
MXKIT_DETAIL_INLINE Floats e8m0_values(__m256i bytes) {
  const auto as_bf16 = [](__m256i shifted_by_8) MXKIT_DETAIL_INLINED {
    return _mm256_max_epu16(_mm256_srli_epi16(shifted_by_8, 1), halves_of(0x0040));
  };
  const __m256i first = as_bf16(_mm256_unpacklo_epi8(_mm256_setzero_si256(), bytes));
  const __m256i others = as_bf16(_mm256_unpackhi_epi8(_mm256_setzero_si256(), bytes));
  const __m256i infinity = halves_of(infinity_bits<Bf16>);
  const Words bits = joined(_mm256_cmpeq_epi16(first, infinity), first,
                            _mm256_cmpeq_epi16(others, infinity), others);
  return {
      {as_floats(bits.at[0]), as_floats(bits.at[1]), as_floats(bits.at[2]), as_floats(bits.at[3])}};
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

/// Decodes a chunk as it goes. Every reader of weights has `next_octet(use)`, which calls
/// `use(i, is_odd, vector)` eight times, and `next_scales()`, which ends a k-block.
template <bool IsPacked>
class PanelReader {
 public:
  MXKIT_DETAIL_INLINE PanelReader(const MatmulRecipe& recipe, const Chunk& chunk)
      : table_(
            _mm256_add_epi8(_mm256_broadcastsi128_si256(load_half(nibble_steps(recipe.b_format))),
                            bytes_of(b_offset))),
        codes_(chunk.codes),
        gap_(chunk.gap),
        scales_(chunk.scales),
        columns_(chunk.columns),
        scale_type_(recipe.b_scale_type) {}

  template <class Use>
  MXKIT_DETAIL_INLINE void next_octet(Use use) {
    const __m256i rows[] = {load_whole(codes_), load_whole(codes_ + panel_width),
                            load_whole(codes_ + (2 * panel_width)),
                            load_whole(codes_ + (3 * panel_width))};
    codes_ += octet / 2 * panel_width;
    const Words codes =
        joined(_mm256_unpacklo_epi8(rows[0], rows[1]), _mm256_unpacklo_epi8(rows[2], rows[3]),
               _mm256_unpackhi_epi8(rows[0], rows[1]), _mm256_unpackhi_epi8(rows[2], rows[3]));
    MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
      use(i, 0, _mm256_shuffle_epi8(table_, low_nibbles(codes.at[i])));
      use(i, 1, _mm256_shuffle_epi8(table_, high_nibbles(codes.at[i])));
    }
  }

  MXKIT_DETAIL_INLINE Floats next_scales() {
    const __m256i bytes = scale_bytes();
    scales_.first = scales_.at(0, 1);
    codes_ += gap_;
    return scale_type_ == ScaleType::e8m0 ? e8m0_values(bytes) : e4m3_values(bytes);
  }

 private:
  [[nodiscard]] MXKIT_DETAIL_INLINE __m256i scale_bytes() const {
    if constexpr (IsPacked) return load_whole(scales_.first);
    uint8_t bytes[panel_width] = {};
    copy_bytes(Avx2{}, bytes, 1, scales_.at(0, 0), scales_.line_stride, columns_);
    return load_whole(bytes);
  }

  __m256i table_;
  const uint8_t* codes_;
  size_t gap_;
  ScaleGrid scales_;
  size_t columns_;
  ScaleType scale_type_;
};

/// A chunk of a tiled plan, decoded. It is on the stack, because a vector that crosses a cache line
/// takes two loads, and the workspace has only the alignment of a float.
class DecodedChunk {
 public:
  /// For k-blocks of `Length`.
  template <size_t Length, class Reader>
  MXKIT_DETAIL_INLINE void fill(Reader from, size_t k_blocks) {
    __m256i* to = vectors_;
    for (size_t k_block = 0; k_block < k_blocks; ++k_block) {
      MXKIT_DETAIL_UNROLL for (size_t k = 0; k < Length; k += octet, to += octet) {
        from.next_octet([&](size_t i, size_t is_odd, __m256i weights)
                            MXKIT_DETAIL_INLINED { to[(is_odd * vectors_a_batch) + i] = weights; });
      }
      const Floats scales = from.next_scales();
      MXKIT_DETAIL_UNROLL for (const __m256 each : scales.at)* to++ = as_bits(each);
    }
  }

  struct Reader {
    const __m256i* next;

    template <class Use>
    MXKIT_DETAIL_INLINE void next_octet(Use use) {
      MXKIT_DETAIL_UNROLL for (size_t index = 0; index < octet; ++index) {
        use(index % vectors_a_batch, index / vectors_a_batch, *next++);
      }
    }
    MXKIT_DETAIL_INLINE Floats next_scales() {
      Floats scales;
      MXKIT_DETAIL_UNROLL for (__m256& each : scales.at) each = as_floats(*next++);
      return scales;
    }
  };
  [[nodiscard]] Reader reader() const { return {vectors_}; }

 private:
  /// One for each k of the longest chunk, and the scales of each of its steps.
  __m256i vectors_[tile_pitch_bytes + (tile_pitch_bytes / k_step * vectors_a_batch)];
};

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
