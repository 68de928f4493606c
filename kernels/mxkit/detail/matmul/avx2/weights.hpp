/// AVX2 back end: reading a chunk of 4-bit weights, and their scales.
///
/// `vpmaddubsw` multiplies unsigned bytes by signed ones, and adds neighbours. So a weight becomes
/// its steps plus `b_offset`, and the panel's rows are interleaved until neighbours are of one
/// column.
#pragma once

#include "mxkit/detail/matmul/avx2/scales.hpp"
#include "mxkit/detail/matmul/recipe.hpp"
#include "mxkit/detail/matmul/steps.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::avx2 {

/// So many k are read at a time. The first four are its first *half*.
inline constexpr size_t octet = 8;
/// The largest magnitude of any 4-bit code, in steps.
inline constexpr int b_offset = 12;

/// Steps through a chunk, an octet at a time.
template <bool IsPacked, ScaleType OfScales>
class PanelReader {
 public:
  using Scales = BlockScales<OfScales>;

  MXKIT_DETAIL_INLINE PanelReader(Format format, const Chunk& chunk)
      : table_(_mm256_add_epi8(_mm256_broadcastsi128_si256(load_half(nibble_steps(format))),
                               bytes_of(b_offset))),
        codes_(chunk.codes),
        gap_(chunk.gap),
        scales_(chunk.scales),
        columns_(chunk.columns) {}

  /// The codes as `joined` takes them: two bytes of each column for each half of the octet.
  MXKIT_DETAIL_INLINE Words next_pairs() {
    // The core's own prefetcher stops at the end of each page. These may lie beyond the weights.
    if constexpr (IsPacked) {
      __builtin_prefetch(codes_ + page);
      __builtin_prefetch(codes_ + page + (2 * panel_width));
    }
    Words pairs;
    MXKIT_DETAIL_UNROLL for (size_t half = 0; half < 2; ++half, codes_ += 2 * panel_width) {
      const __m256i row = settled(load_whole(codes_));
      const __m256i next = settled(load_whole(codes_ + panel_width));
      pairs.at[half] = _mm256_unpacklo_epi8(row, next);
      pairs.at[half + 2] = _mm256_unpackhi_epi8(row, next);
    }
    return pairs;
  }

  /// The weights of the codes' even k, or of their odd k.
  [[nodiscard]] MXKIT_DETAIL_INLINE __m256i weights_of(__m256i codes, size_t is_odd) const {
    return _mm256_shuffle_epi8(table_, is_odd != 0 ? high_nibbles(codes) : low_nibbles(codes));
  }

  /// It ends a k-block.
  MXKIT_DETAIL_INLINE Scales next_scales() {
    const __m256i bytes = scale_bytes();
    scales_.first = scales_.at(0, 1);
    codes_ += gap_;
    if constexpr (OfScales == ScaleType::e8m0) {
      return e8m0_scales(bytes);
    } else {
      return e4m3_scales(bytes);
    }
  }

 private:
  static constexpr size_t page = 4096;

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
};

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
