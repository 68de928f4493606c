/// RVV back end: what the product's inner loops share. Lanes run along n, so each holds one sum.
#pragma once

#include "mxkit/detail/rvv/panel_values.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// An inner loop's work: some parts of a chunk, for `vl` columns, and for some rows from `row` on.
struct Slice {
  const ProductRecipe* recipe;
  const Chunk* chunk;
  const Target* target;
  size_t column;
  size_t vl;
  size_t row;
  Range parts;

  /// Where the first row's first element is in a plane of prepared A.
  [[nodiscard]] size_t element() const {
    return target->element + (row * target->a->span) + (parts.begin * chunk->length);
  }
  [[nodiscard]] size_t sum() const { return (row * panel_width) + column; }

  template <class Rows>
  [[nodiscard]] Rows rows() const {
    const size_t skipped = (parts.begin * chunk->length) >> (recipe->b_table->packed ? 1 : 0);
    if constexpr (std::is_same_v<Rows, StoredRows>) {
      return {chunk->codes + (column * chunk->line_stride) + skipped, chunk->line_stride};
    } else {
      return {chunk->codes + column + (skipped * panel_width) + (parts.begin * chunk->gap),
              chunk->gap};
    }
  }
};

/// Scales finished parts and adds them to their totals.
class Totals {
 public:
  explicit Totals(const Slice& slice)
      : totals_(slice.target->sums.totals + slice.sum()),
        a_stride_(slice.target->a->scale_stride),
        a_scales_(slice.target->scales + (slice.row * a_stride_) + slice.parts.begin),
        b_scales_(slice.chunk->scales + (slice.parts.begin * panel_width) + slice.column),
        vl_(slice.vl) {}

  [[nodiscard]] MXKIT_DETAIL_INLINE auto b_scales() const { return FloatRow::load(b_scales_, vl_); }

  /// total += part * (sa * sb), with each of its three roundings.
  MXKIT_DETAIL_INLINE void add(size_t row, FloatRow::Type part, FloatRow::Type of_b) const {
    float* total = totals_ + (row * panel_width);
    const auto term = fmul(part, fmul(of_b, a_scales_[row * a_stride_], vl_), vl_);
    store(total, fadd(FloatRow::load(total, vl_), term, vl_), vl_);
  }

  /// The same if neither product rounds, in fewer steps. The part is `unit` times `sum`.
  MXKIT_DETAIL_INLINE void add_exact(size_t row, FloatRow::Type sum, float unit,
                                     FloatRow::Type of_b) const {
    float* total = totals_ + (row * panel_width);
    const auto scales = fmul(of_b, a_scales_[row * a_stride_] * unit, vl_);
    store(total, fmul_add(FloatRow::load(total, vl_), sum, scales, vl_), vl_);
  }

  void next_part() {
    ++a_scales_;
    b_scales_ += panel_width;
  }

 private:
  float* totals_;
  size_t a_stride_;
  const float* a_scales_;
  const float* b_scales_;
  size_t vl_;
};

/// Keeps the compiler from moving what made this sum past this point. It would otherwise decode a
/// whole part first and spill it.
template <class Vector>
MXKIT_DETAIL_INLINE void pin(Vector& sum) {
  asm volatile("" : "+vr"(sum));
}

/// Calls `add(k, vector)` for four vectors from `first` on.
template <class Add, class Vector>
MXKIT_DETAIL_INLINE void in_turn(size_t first, Add add, Vector v0, Vector v1, Vector v2,
                                 Vector v3) {
  MXKIT_DETAIL_CALL add(first, v0);
  MXKIT_DETAIL_CALL add(first + 1, v1);
  MXKIT_DETAIL_CALL add(first + 2, v2);
  MXKIT_DETAIL_CALL add(first + 3, v3);
}

/// Decodes a slice's parts into a tile of [k, panel_width], and returns whether it is right.
template <class Decoder, class T>
[[gnu::noinline]] bool fill_tile(const Slice& slice, T* tile) {
  auto rows = slice.rows<PackedRows>();
  const size_t vl = slice.vl;
  const size_t length = slice.chunk->length;
  T* to = tile + slice.column;
  bool right = false;
  Decoder::with(*slice.recipe, vl, [&](auto read, auto all_right) {
    for (size_t left = slice.parts.end; left != 0; --left) {
      for (size_t k = 0; k != length; k += k_step) {
        MXKIT_DETAIL_CALL read(rows, [&](size_t, auto... four) { store_rows(to, vl, four...); });
      }
      rows.end_part();
    }
    MXKIT_DETAIL_CALL right = all_right();
  });
  return right;
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
