/// AVX2 back end: from the lines of a whole panel to its rows. The scalar back end moves the codes
/// of a matrix's edges, and of every other direction.
#pragma once

#include "mxkit/detail/avx2/batches.hpp"
#include "mxkit/detail/pack/scalar.hpp"

namespace mxkit::detail::avx2 {

/// Each half of a vector holds a square of this many bytes.
inline constexpr size_t square = panel_width / 2;

struct PanelRows {
  __m256i at[square];
};

/// Row `i` has byte `i` of each of a panel's lines, for `Count` rows, which is 8 or 16.
template <size_t Count>
MXKIT_DETAIL_INLINE PanelRows transposed(const uint8_t* lines, size_t stride) {
  const auto load_line = [&](size_t line) MXKIT_DETAIL_INLINED {
    const uint8_t* const first = lines + (line * stride);
    return Count == square ? load_half(first) : _mm_loadu_si64(first);
  };
  PanelRows rows;
  MXKIT_DETAIL_UNROLL for (size_t i = 0; i < square; ++i) {
    rows.at[i] = _mm256_setr_m128i(load_line(i), load_line(i + square));
  }
  // A perfect shuffle rotates the 8 bits of a byte's place by one, so four swap line and byte.
  MXKIT_DETAIL_UNROLL for (int round = 0; round < 4; ++round) {
    const PanelRows last = rows;
    MXKIT_DETAIL_UNROLL for (size_t i = 0; i < square / 2; ++i) {
      rows.at[2 * i] = _mm256_unpacklo_epi8(last.at[i], last.at[i + (square / 2)]);
      rows.at[(2 * i) + 1] = _mm256_unpackhi_epi8(last.at[i], last.at[i + (square / 2)]);
    }
  }
  return rows;
}

inline void pack_codes(Avx2, const StoredCodes& from, size_t column, Range ks, uint8_t* to) {
  const auto take_runs_of = [&]<size_t Count>() MXKIT_DETAIL_INLINED {
    const size_t length = from.nibbles ? 2 * Count : Count;
    for (; ks.begin + length <= lesser(ks.end, from.k); ks.begin += length) {
      const PanelRows rows = transposed<Count>(
          from.codes + (column * from.stride) + from.bytes(ks.begin), from.stride);
      MXKIT_DETAIL_UNROLL for (size_t i = 0; i < Count; ++i, to += panel_width)
          store(to, rows.at[i]);
    }
  };
  if (!from.nontail && column + panel_width <= from.lines) {
    take_runs_of.template operator()<square>();
    take_runs_of.template operator()<square / 2>();
  }
  pack_codes(scalar::Scalar{}, from, column, ks, to);
}

inline void regroup_nibbles(Avx2, BytePairs<uint8_t> to, BytePairs<const uint8_t> from,
                            size_t pairs, size_t count) {
  const auto regroup = [&]<size_t Pairs>() MXKIT_DETAIL_INLINED {
    const PanelRows rows = transposed<2 * Pairs>(from.first, from.lane_stride);
    MXKIT_DETAIL_UNROLL for (size_t pair = 0; pair < Pairs; ++pair) {
      const __m256i first = rows.at[2 * pair];
      const __m256i second = rows.at[(2 * pair) + 1];
      uint8_t* const target = to.first + (pair * to.next);
      store(target, low_nibbles(first) | _mm256_slli_epi16(low_nibbles(second), 4));
      store(target + to.apart, high_nibbles(first) | (second & bytes_of(0xF0)));
    }
  };
  const bool packs = count == panel_width && to.lane_stride == 1 && from.apart == 1;
  if (packs && 2 * pairs == square) return regroup.template operator()<square / 2>();
  if (packs && 4 * pairs == square) return regroup.template operator()<square / 4>();
  regroup_nibbles(scalar::Scalar{}, to, from, pairs, count);
}

}  // namespace mxkit::detail::avx2
