/// RVV back end: one row's parts summed in fp32, by one fused multiply-add for each k.
#pragma once

#include "mxkit/detail/rvv/float_steps.hpp"

namespace mxkit::detail::rvv {

/// What a finished sum is multiplied by.
enum class Factors : uint8_t { b_scale, scales, unit_and_scales };

/// Zeros that were splat would be made once, and reloaded from the stack for each part.
inline constexpr float row_of_zeros[panel_width] = {};

/// Adds the slice's parts for one row. If the step gets a code wrong, it returns false and leaves
/// the sums as they were.
template <class Step, Factors By, class Rows>
[[gnu::noinline]] bool add_float_parts(const Slice& slice, Rows rows) {
  const size_t vl = slice.vl;
  const size_t length = slice.chunk->length;
  const bool finishes = slice.chunk->finishes;
  const float unit = slice.recipe->method.unit;
  const float* a = slice.target->a->floats + slice.element();
  float* const kept = slice.target->sums.parts + slice.sum();
  float* const total = slice.target->sums.totals + slice.sum();
  const float* const start = slice.chunk->resumes ? kept : row_of_zeros;
  Scales scales(slice);
  size_t left = slice.parts.end - slice.parts.begin;

  Step::with(*slice.recipe, vl, [&](auto step, auto all_right) {
    const bool may_undo = finishes && !std::is_same_v<decltype(all_right), AlwaysRight>;
    float before[panel_width];
    if (may_undo) store(before, FloatRow::load(total, vl), vl);
    for (; left != 0; --left, rows.end_part(), scales.next_part()) {
      auto sum = FloatRow::load(start, vl);
      const float* const end_of_part = a + length;
      do {
        MXKIT_DETAIL_CALL step(rows, a, sum);
        a += k_step;
      } while (a != end_of_part);
      MXKIT_DETAIL_CALL if (left == 1 && !all_right()) break;
      if (!finishes) {
        store(kept, sum, vl);
      } else if constexpr (By == Factors::b_scale) {
        add_to(total, fmul(sum, scales.of_b(vl), vl), vl);
      } else {
        const auto part = By == Factors::scales ? sum : fmul(sum, unit, vl);
        add_to(total, scaled(part, scales.of_a(), scales.of_b(vl), vl), vl);
      }
    }
    if (may_undo && left != 0) store(total, FloatRow::load(before, vl), vl);
  });
  return left == 0;
}

}  // namespace mxkit::detail::rvv
