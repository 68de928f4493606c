/// RVV back end: one row's k-blocks summed in fp32, by one fused multiply-add for each k.
#pragma once

#include "mxkit/detail/matmul/rvv/row_steps.hpp"

namespace mxkit::detail::rvv {

/// A *step* takes `k_step` of B's codes as floats. Each kind has `with<W>(recipe, vl, body)`, which
/// calls `body(step, all_right)`. `step(rows, a, sum)` adds the products by one row of A,
/// `step(rows, tile)` writes rows of a tile and moves on, and `all_right()` says whether every code
/// so far has been decoded correctly.
struct AlwaysRight {
  constexpr bool operator()() const { return true; }
};

/// By one of panel_values.hpp's decoders.
template <class Decoder>
struct DecodingStep {
  template <int W, class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe& recipe, size_t vl, Body body) {
    Decoder::template with<W>(recipe, vl, [&](auto read) {
      const auto step = [&](auto& rows, auto& floats, auto&... sum) {
        MXKIT_DETAIL_CALL read(rows, [&]([[maybe_unused]] size_t k, auto... of_b) {
          if constexpr (sizeof...(sum) == 0) {
            store_rows(floats, vl, of_b...);
          } else {
            auto& only_sum = (sum, ...);
            ((only_sum = fmul_add(only_sum, floats[k++], of_b, vl)), ...);
          }
        });
      };
      MXKIT_DETAIL_CALL body(step, AlwaysRight{});
    });
  }
};

/// 4-bit codes in their format's steps, for sums only.
struct NibbleStep {
  template <int W, class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe& recipe, size_t vl, Body body) {
    if constexpr (looks_up_nibbles<W>) {
      const auto table = load_nibble_table<W>(recipe.b_format);
      const auto step = [&](auto& rows, const float* a, auto& sum) {
        add_nibble_step<W>(rows, table, a, vl, sum);
      };
      MXKIT_DETAIL_CALL body(step, AlwaysRight{});
    } else {
      DecodingStep<Converted<NibbleIntegers, false>>::with<W>(recipe, vl, body);
    }
  }
};

/// 8- or 6-bit floats by their fields.
template <Specials S, bool Restores>
struct FieldsStep {
  template <int W, class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe& recipe, size_t vl, Body body) {
    const FormatSpec& spec = spec_of(recipe.b_format);
    const Fields fields(spec);
    auto most = I8<W>::splat(0, vl);
    auto most_unsigned = U8<W>::splat(0, vl);
    const auto step = [&](auto& rows, auto& floats, auto&... sum) {
      if constexpr (sizeof...(sum) == 0) {
        auto unused = F32<W>::undefined();
        take_fields_step<S, Restores, true, W>(rows, fields, floats, vl, unused, most,
                                               most_unsigned);
        floats += k_step * panel_width;
      } else {
        take_fields_step<S, Restores, false, W>(rows, fields, floats, vl, sum..., most,
                                                most_unsigned);
      }
    };
    const auto all_finite = [&] {
      if constexpr (S == Specials::at_80) return !any(equal(view<uint8_t>(most), 0x80, vl), vl);
      const auto magnitudes = max(view<uint8_t>(most), sub_saturating(most_unsigned, 0x80, vl), vl);
      return !any(above(magnitudes, spec.largest_code, vl), vl);
    };
    if constexpr (S == Specials::none_in_six_bits) {
      MXKIT_DETAIL_CALL body(step, AlwaysRight{});
    } else {
      MXKIT_DETAIL_CALL body(step, all_finite);
    }
  }
};

/// What a finished sum is multiplied by.
enum class Factors : uint8_t { b_scale, scales, unit_and_scales };

/// Adds the slice's k-blocks for one row. If the step gets a code wrong, it returns false and
/// leaves the sums as they were.
template <class Step, Factors By, int W, class Rows>
[[gnu::noinline]] bool add_float_k_blocks(const Slice<W>& slice, Rows rows) {
  const size_t vl = slice.vl;
  const size_t length = slice.chunk->length;
  const bool finishes = slice.chunk->finishes;
  const float unit = slice.recipe->method.unit;
  const float* a = slice.target->a->floats + slice.element();
  float* const kept = slice.target->sums.partial + slice.sum();
  float* const total = slice.target->sums.totals + slice.sum();
  const float* const start = slice.chunk->resumes ? kept : row_of_zeros.values;
  Scales<W> scales(slice);
  size_t left = slice.k_blocks.size();

  Step::template with<W>(*slice.recipe, vl, [&](auto step, auto all_right) {
    const bool may_undo = finishes && !std::is_same_v<decltype(all_right), AlwaysRight>;
    float before[panel_width];
    if (may_undo) store(before, F32<W>::load(total, vl), vl);
    auto sum = F32<W>::load(start, vl);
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
      const auto so_far = F32<W>::load(total, vl);
      const auto whole = By == Factors::unit_and_scales ? fmul(sum, unit, vl) : sum;
      const auto term =
          By == Factors::b_scale ? fmul(whole, of_b, vl) : scaled(whole, scales.of_a(), of_b, vl);
      // The next k-block's zeros load while this one is scaled.
      sum = F32<W>::load(start, vl);
      store(total, fadd(so_far, term, vl), vl);
    }
    if (may_undo && left != 0) store(total, F32<W>::load(before, vl), vl);
  });
  return left == 0;
}

}  // namespace mxkit::detail::rvv
