/// Where everything is in matmul's workspace. The plan has the sizes.
///
///   for each PE     a float for its amax, before the room that this file lays out
///   for each PE     its sums, its tile, and its chunk of packed codes
///   prepared A      the planes of floats, integers and notes, and then the scales
#pragma once

#include "mxkit/detail/matmul/sides.hpp"

namespace mxkit::detail {

/// One PE's view of the workspace. It holds that PE's sums and codes if the plan has no room for
/// them. Below, a `row` counts from the first of its band, and an `offset` from the span's first
/// k.
template <bool BIsPacked>
class Workspace {
 public:
  MXKIT_DETAIL_INLINE Workspace(float* floats, const Sizes& sizes, const Plan& plan,
                                Arithmetic arithmetic, Pe pe)
      : rows_(plan.rows), grain_log2_(sizes.grain_log2()) {
    float* const own = floats + (pe.index * plan.own_floats());
    sums = plan.sums == 0 ? stack_sums_ : own;
    tile = {own + plan.sums, plan.tile};
    codes = {reinterpret_cast<uint8_t*>(tile.data + plan.tile), plan.codes * sizeof(float)};
    if (plan.codes == 0) {
      const size_t taken = sizes.b_has_nibbles ? nibble_room_bytes : 0;
      codes = {stack_bytes_ + taken, sizeof stack_bytes_ - taken};
    }

    floats += pe.count * plan.own_floats();
    const PlaneSizes planes = plane_sizes(sizes, arithmetic);
    const size_t units = plan.bands * plan.rows * (plan.span / span_unit);
    float* const integers = floats + (units * planes.floats);
    float* const notes = integers + (units * planes.integers);
    a_scales_ = notes + (units * planes.notes);
    a = {.floats = floats,
         .integers = reinterpret_cast<std::int8_t*>(integers),
         .notes = reinterpret_cast<uint8_t*>(notes),
         .pitch = plan.pitch,
         .grain_stride = sizes.a_block != 0 ? plan.rows : 0,
         .row_stride = sizes.a_block != 0 ? size_t{1} : 0};
  }

  [[nodiscard]] uint8_t* nibble_room() { return stack_bytes_; }

  /// Where all of A is prepared at once, this picks the band that starts at a row.
  void move_to_band(size_t first_row, size_t span) { band_start_ = first_row * span; }

  /// How many elements of a row of prepared A lie side by side from this one on.
  [[nodiscard]] size_t contiguous_from(size_t offset) const {
    return a.pitch - within_pitch(offset);
  }
  [[nodiscard]] size_t element_at(size_t row, size_t offset) const {
    if (rows_ == 1) return band_start_ + offset;
    const size_t within = within_pitch(offset);
    return band_start_ + ((offset - within) * rows_) + (row * a.pitch) + within;
  }
  /// Only for an A that has block scales.
  [[nodiscard]] float* a_scale_at(size_t row, size_t offset) const {
    return a_scales_ + (band_start_ >> grain_log2_) + ((offset >> grain_log2_) * rows_) + row;
  }

  float* sums;
  Tile tile;
  CodeBuffer codes;
  Prepared a;

 private:
  /// A pitch below the span is a power of two.
  [[nodiscard]] size_t within_pitch(size_t offset) const {
    return offset < a.pitch ? offset : offset & (a.pitch - 1);
  }

  size_t rows_;
  int grain_log2_;
  float* a_scales_;
  size_t band_start_ = 0;              ///< In elements.
  float stack_sums_[2 * panel_width];  ///< Those of one row.
  /// A short k-block's codes. Those of 4 bits take half, and leave the recipe its `nibble_room`.
  uint8_t stack_bytes_[BIsPacked ? nibble_room_bytes : span_unit * panel_width];
};

}  // namespace mxkit::detail
