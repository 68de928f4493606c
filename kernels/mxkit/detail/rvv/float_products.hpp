/// RVV back end: parts summed in fp32, by one fused multiply-add for each k.
#pragma once

#include <utility>

#include "mxkit/detail/rvv/part_sums.hpp"

namespace mxkit::detail::rvv {

/// A tile of floats, read as a decoder's rows are.
struct FloatTile {
  const float* row;

  void end_part() {}

  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const ProductRecipe&, size_t vl, Body body) {
    const auto read = [&](FloatTile& tile, auto use) {
      auto next = FloatRow::load(tile.row, vl);
      through_step<1>([&](size_t k) {
        const auto values = next;
        if (k + 1 < k_step) next = FloatRow::load(tile.row + ((k + 1) * panel_width), vl);
        MXKIT_DETAIL_CALL use(k, values);
      });
      tile.row += k_step * panel_width;
    };
    MXKIT_DETAIL_CALL body(read, always_right);
  }
};

/// Adds the slice's parts for `sizeof...(Row)` rows, up to one that the decoder gets wrong, and
/// returns the number of that one. `HasUnit` is for methods whose unit may not be 1.
template <class Decoder, bool HasUnit, class Rows, size_t... Row>
[[gnu::noinline]] size_t add_float_parts(const Slice& slice, Rows rows,
                                         std::index_sequence<Row...>) {
  const size_t vl = slice.vl;
  const size_t length = slice.chunk->length;
  const size_t end = slice.parts.end;
  const bool resumes = slice.chunk->resumes;
  const bool finishes = slice.chunk->finishes;
  const float unit = slice.recipe->method.unit;
  const Prepared& prepared = *slice.target->a;
  const float* a[] = {prepared.floats + slice.element() + (Row * prepared.span)...};
  float* const kept = slice.target->sums.parts + slice.sum();
  Totals totals(slice);
  size_t part = slice.parts.begin;

  Decoder::with(*slice.recipe, vl, [&](auto read, auto all_right) {
    const auto add_part = [&](auto... sums) {
      if (resumes) ((sums = FloatRow::load(kept + (Row * panel_width), vl)), ...);
      const auto add = [&](size_t k, auto of_b) {
        ((sums = fmul_add(sums, a[Row][k], of_b, vl)), ...);
      };
      size_t left = length;
      do {
        MXKIT_DETAIL_CALL read(rows, [&](size_t k, auto... of_b) {
          if constexpr (sizeof...(of_b) == 1) {
            MXKIT_DETAIL_CALL add(k, of_b...);
          } else {
            in_turn(k, add, of_b...);
          }
          (pin(sums), ...);
        });
        ((a[Row] += k_step), ...);
        left -= k_step;
      } while (left != 0);
      MXKIT_DETAIL_CALL if (!all_right()) return false;
      if (finishes) {
        const auto of_b = totals.b_scales();
        (totals.add(Row, HasUnit ? fmul(sums, unit, vl) : sums, of_b), ...);
      } else {
        (store(kept + (Row * panel_width), sums, vl), ...);
      }
      return true;
    };
    for (; part != end; ++part) {
      MXKIT_DETAIL_CALL if (!add_part((static_cast<void>(Row), FloatRow::splat(0, vl))...)) break;
      rows.end_part();
      totals.next_part();
    }
  });
  return part;
}

}  // namespace mxkit::detail::rvv
