/// RVV back end: one row's k-blocks summed in fp32, by one fused multiply-add for each k.
#pragma once

#include "mxkit/detail/matmul/rvv/float_steps.hpp"

namespace mxkit::detail::rvv {

/// What a finished sum is multiplied by.
enum class Factors : uint8_t { b_scale, scales, unit_and_scales };

/// Adds the slice's k-blocks for one row. If the step gets a code wrong, it returns false and
/// leaves the sums as they were.
template <class Step, Factors By, class Rows>
[[gnu::noinline]] bool add_float_k_blocks(const Slice& slice, Rows rows) {
  const size_t vl = slice.vl;
  const size_t length = slice.chunk->length;
  const bool finishes = slice.chunk->finishes;
  const float unit = slice.recipe->method.unit;
  const float* a = slice.target->a->floats + slice.element();
  float* const kept = slice.target->sums.partial + slice.sum();
  float* const total = slice.target->sums.totals + slice.sum();
  const float* const start = slice.chunk->resumes ? kept : row_of_zeros.values;
  Scales scales(slice);
  size_t left = slice.k_blocks.size();

  Step::with(*slice.recipe, vl, [&](auto step, auto all_right) {
    const bool may_undo = finishes && !std::is_same_v<decltype(all_right), AlwaysRight>;
    float before[panel_width];
    if (may_undo) store(before, FloatRow::load(total, vl), vl);
    auto sum = FloatRow::load(start, vl);
    for (; left != 0; --left, rows.end_k_block(), scales.next_k_block()) {
      const float* const end_of_k_block = a + length;
      do {
        MXKIT_DETAIL_CALL step(rows, a, sum);
        a += k_step;
      } while (a != end_of_k_block);
      MXKIT_DETAIL_CALL if (left == 1 && !all_right()) break;
      if (!finishes) {
        store(kept, sum, vl);
        continue;
      }
      const auto of_b = scales.of_b(vl);
      const auto so_far = FloatRow::load(total, vl);
      const auto whole = By == Factors::unit_and_scales ? fmul(sum, unit, vl) : sum;
      const auto term =
          By == Factors::b_scale ? fmul(whole, of_b, vl) : scaled(whole, scales.of_a(), of_b, vl);
      // The next k-block's zeros load while this one is scaled.
      sum = FloatRow::load(start, vl);
      store(total, fadd(so_far, term, vl), vl);
    }
    if (may_undo && left != 0) store(total, FloatRow::load(before, vl), vl);
  });
  return left == 0;
}

}  // namespace mxkit::detail::rvv
