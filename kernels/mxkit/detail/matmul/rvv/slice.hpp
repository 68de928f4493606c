/// RVV back end: what matmul's inner loops share. Lanes run along n, so each holds one sum.
#pragma once

#include "mxkit/detail/matmul/rvv/panel_values.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// What `vsetvli` takes in assembly for elements of 8, 16 or 32 bits at a width, with tails and
/// masks agnostic.
constexpr int vtype_of(int bits, int width) {
  const int sew = std::countr_zero(static_cast<unsigned>(bits / 8));
  return 0xC0 | (sew << 3) | ((width + sew - 1) & 7);
}
#define MXKIT_DETAIL_VTYPES \
  [e8] "i"(vtype_of(8, W)), [e16] "i"(vtype_of(16, W)), [e32] "i"(vtype_of(32, W))

/// An inner loop's work: some k-blocks of a chunk, for `vl` columns, and for some rows from `row`
/// on. Its vectors have the width `W`.
template <int W>
struct Slice {
  const MatmulRecipe* recipe;
  const Chunk* chunk;
  const Target* target;
  size_t column;
  size_t vl;
  size_t row;
  Range k_blocks;

  /// Where the first row's first element is in a plane of prepared A.
  [[nodiscard]] size_t element() const {
    return target->element + (row * target->a->pitch) + (k_blocks.begin * chunk->length);
  }
  [[nodiscard]] size_t sum() const { return (row * panel_width) + column; }

  template <class Rows>
  [[nodiscard]] Rows rows() const {
    const size_t skipped = (k_blocks.begin * chunk->length) >> (recipe->b_table->nibbles ? 1 : 0);
    if constexpr (std::is_same_v<Rows, StoredRows>) {
      return {chunk->codes + (column * chunk->line_stride) + skipped, chunk->line_stride};
    } else {
      return {chunk->codes + column + (skipped * panel_width) + (k_blocks.begin * chunk->gap),
              chunk->gap};
    }
  }
};

/// Calls `add(constant height, first row)` down so many rows, with the tallest that fit. Two of the
/// second height are taken where they finish the rows.
template <size_t Tallest, size_t Second, size_t... Rest, class Add>
MXKIT_DETAIL_INLINE void in_heights(size_t rows, Add add) {
  size_t row = 0;
  const auto take = [&]<size_t Height>() {
    for (; rows - row >= Height; row += Height) {
      if (Height == Tallest && rows - row == 2 * Second) return;
      MXKIT_DETAIL_CALL add(std::integral_constant<size_t, Height>(), row);
    }
  };
  MXKIT_DETAIL_CALL take.template operator()<Tallest>();
  MXKIT_DETAIL_CALL take.template operator()<Second>();
  MXKIT_DETAIL_CALL(take.template operator()<Rest>(), ...);
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
