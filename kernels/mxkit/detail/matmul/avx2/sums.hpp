/// AVX2 back end: the inner loops, for one row of A and for more.
#pragma once

#include "mxkit/detail/matmul/avx2/activations.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::avx2 {

/// Where a row of A and its totals are, from one k-block on.
struct RowCursor {
  const std::int8_t* steps;
  const uint8_t* notes;
  const float* scale;
  size_t scale_stride;
  float* totals;

  RowCursor(const Target& target, size_t row)
      : steps(target.a->integers + target.element + (row * target.a->pitch)),
        notes(target.a->notes + note_bytes(target.element + (row * target.a->pitch))),
        scale(target.scales + row),
        scale_stride(target.k_block_stride),
        totals(target.sums.totals + (row * panel_width)) {}

  void advance(size_t length) {
    steps += length;
    notes += note_bytes(length);
    scale += scale_stride;
  }
};

MXKIT_DETAIL_INLINE void add_products(__m256i& sums, __m256i of_b, __m256i of_a) {
  sums = settled(_mm256_add_epi16(sums, _mm256_maddubs_epi16(of_b, of_a)));
}

MXKIT_DETAIL_INLINE Words halves_added(Words sums) {
  MXKIT_DETAIL_UNROLL for (__m256i& each : sums.at) each = _mm256_madd_epi16(each, halves_of(1));
  return sums;
}

/// B is decoded in registers. It takes fewer instructions to join the sums than to join the codes.
/// One step has only 16 products, so they all go into the high half, over a low half of zeros.
template <size_t Length, class Reader>
[[gnu::noinline]] void add_row(const MatmulRecipe& recipe, const Chunk& chunk, RowCursor a) {
  constexpr bool has_one_sum = Length == k_step;
  Reader b(recipe.b_format, chunk);
  const float unit = recipe.method.unit * (has_one_sum ? 0x1p-16F : 1);
  Floats totals = load_totals(a.totals);
  for (size_t left = chunk.k_blocks; left != 0; --left, a.advance(Length)) {
    Words sums = {};
    if constexpr (has_one_sum)
      sums.at[1] = sums.at[3] = _mm256_add_epi16(spread_pair(a.notes), spread_pair(a.notes + 2));
    MXKIT_DETAIL_UNROLL for (size_t k = 0; k < Length; k += octet) {
      const Words codes = b.next_pairs();
      MXKIT_DETAIL_UNROLL for (size_t index = 0; index < octet; ++index) {
        const size_t half = index / 4;
        const size_t is_odd = index / 2 % 2;
        const size_t low = index % 2 * 2;
        add_products(sums.at[low + (has_one_sum ? 1 : half)],
                     b.weights_of(codes.at[low + half], is_odd),
                     spread_pair(a.steps + k + (4 * is_odd) + (2 * half)));
      }
    }
    sums = joined(sums);
    if constexpr (!has_one_sum) {
      const __m256i notes = notes_at<Length>(a.notes);
      MXKIT_DETAIL_UNROLL for (__m256i& each : sums.at) each = _mm256_add_epi16(each, notes);
      sums = halves_added(sums);
    }
    add_scaled(totals, sums, unit, a.scale, b.next_scales());
  }
  store_totals(a.totals, totals);
}

/// A k-block of B, decoded. A lane has one column's four even k of an octet, or its four odd ones.
template <size_t Length, class Scales>
struct DecodedBlock {
  Words weights[Length / 4];
  Scales scales;
};

/// The rows are `tile_pitch_bytes` apart.
template <size_t Rows, size_t Length, class Scales>
MXKIT_DETAIL_INLINE void add_tile_rows(const DecodedBlock<Length, Scales>* b, size_t k_blocks,
                                       RowCursor a, float unit) {
  Floats totals[Rows];
  MXKIT_DETAIL_UNROLL for (size_t row = 0; row < Rows; ++row) {
    totals[row] = load_totals(a.totals + (row * panel_width));
  }
  for (; k_blocks != 0; --k_blocks, ++b, a.advance(Length)) {
    Words sums[Rows];
    MXKIT_DETAIL_UNROLL for (size_t row = 0; row < Rows; ++row) {
      const __m256i notes = notes_at<Length>(a.notes + note_bytes(row * tile_pitch_bytes));
      sums[row] = {{notes, notes, notes, notes}};
    }
    MXKIT_DETAIL_UNROLL for (size_t k = 0; k < Length; k += 4) {
      MXKIT_DETAIL_UNROLL for (size_t index = 0; index < Rows * vectors_a_batch; ++index) {
        const size_t row = index % Rows;
        add_products(sums[row].at[index / Rows], b->weights[k / 4].at[index / Rows],
                     spread_word(a.steps + (row * tile_pitch_bytes) + k));
      }
    }
    MXKIT_DETAIL_UNROLL for (size_t row = 0; row < Rows; ++row) {
      add_scaled(totals[row], halves_added(sums[row]), unit, a.scale + row, b->scales);
    }
  }
  MXKIT_DETAIL_UNROLL for (size_t row = 0; row < Rows; ++row) {
    store_totals(a.totals + (row * panel_width), totals[row]);
  }
}

/// B is decoded once. Two rows share each load of it, and a third would leave too few registers.
/// The tile is on the stack, since the workspace has only a float's alignment, and a vector that
/// crosses a cache line takes two loads.
template <size_t Length, class Reader>
[[gnu::noinline]] void add_rows(const MatmulRecipe& recipe, const Chunk& chunk,
                                const Target& target) {
  Reader b(recipe.b_format, chunk);
  DecodedBlock<Length, typename Reader::Scales> tile[tile_pitch_bytes / Length];
  for (size_t k_block = 0; k_block < chunk.k_blocks; ++k_block) {
    MXKIT_DETAIL_UNROLL for (size_t k = 0; k < Length; k += octet) {
      const Words codes = joined(b.next_pairs());
      MXKIT_DETAIL_UNROLL for (size_t index = 0; index < octet; ++index) {
        tile[k_block].weights[(k / 4) + (index % 2)].at[index / 2] =
            b.weights_of(codes.at[index / 2], index % 2);
      }
    }
    const auto scales = b.next_scales();
    tile[k_block].scales.are_moderate = scales.are_moderate;
    MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
      tile[k_block].scales.values.at[i] = scales.values.at[i];
    }
  }
  size_t row = 0;
  for (; row + 2 <= target.rows; row += 2)
    add_tile_rows<2>(tile, chunk.k_blocks, {target, row}, recipe.method.unit);
  if (row != target.rows) add_tile_rows<1>(tile, chunk.k_blocks, {target, row}, recipe.method.unit);
}

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
