/// RVV back end: parts summed in fp32, by one fused multiply-add for each k.
#pragma once

#include <utility>

#include "mxkit/detail/rvv/part_sums.hpp"
#include "mxkit/detail/rvv/row_steps.hpp"

namespace mxkit::detail::rvv {

// A kind of step has `with(recipe, vl, body)`, which calls `body(step, all_right)` as a decoder's
// does. `step(rows, a, pitch, sums...)` adds `k_step` products to the sum of each row of A.

/// One row, by a decoder.
template <class Decoder>
struct DecodingStep {
  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const ProductRecipe& recipe, size_t vl, Body body) {
    Decoder::with(recipe, vl, [&](auto read, auto all_right) {
      const auto step = [&](auto& rows, const float* a, size_t, auto& sum) {
        MXKIT_DETAIL_CALL read(
            rows, [&](size_t k, auto... of_b) { ((sum = fmul_add(sum, a[k++], of_b, vl)), ...); });
      };
      MXKIT_DETAIL_CALL body(step, all_right);
    });
  }
};

/// As a `DecodingStep` of `Converted<NibbleIntegers>`.
struct NibbleStep {
  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const ProductRecipe& recipe, size_t vl, Body body) {
    const std::int8_t* steps = nibble_steps(recipe.b_format);
    const auto table = IntegerRow::load(steps, 16);
    const auto step = [&](auto& rows, const float* a, size_t, auto& sum) {
      add_nibble_step(rows, steps, table, a, vl, sum);
    };
    MXKIT_DETAIL_CALL body(step, always_right);
  }
};

/// As a `DecodingStep` of `Fields`, for 8-bit codes.
template <bool NanAt80>
struct FieldsStep {
  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const ProductRecipe& recipe, size_t vl, Body body) {
    const FormatSpec& spec = format_specs[static_cast<size_t>(recipe.b_format)];
    const FieldPlaces places(spec);
    const uint8_t largest = spec.largest_code;
    auto most = IntegerRow::splat(0, vl);
    auto most_unsigned = ByteRow::splat(0, vl);
    const auto step = [&](auto& rows, const float* a, size_t, auto& sum) {
      add_fields_step<NanAt80>(rows, places, a, vl, sum, most, most_unsigned);
    };
    MXKIT_DETAIL_CALL body(step, [&] {
      if constexpr (NanAt80) return !any(equal(view<uint8_t>(most), 0x80, vl), vl);
      const auto magnitudes = max(view<uint8_t>(most), sub_saturating(most_unsigned, 0x80, vl), vl);
      return !any(above(magnitudes, largest, vl), vl);
    });
  }
};

/// Any number of rows, by a tile of floats, which stands in for B's rows.
struct TileStep {
  const float* next;

  void end_part() {}

  /// Keeps an address's arithmetic from among the multiply-adds, where each scalar instruction
  /// would make an in-order core wait for its vector unit.
  MXKIT_DETAIL_INLINE static void compute_here(const float*& address) {
    asm volatile("" : "+r"(address));
  }

  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const ProductRecipe&, size_t vl, Body body) {
    const auto step = [&](TileStep& tile, const float* a, size_t pitch, auto&... sums) {
      const float* of_b[k_step];
      const float* of_a[sizeof...(sums)];
      through_step<1>([&](size_t k) { compute_here(of_b[k] = tile.next + (k * panel_width)); });
      through_step<1, sizeof...(sums)>(
          [&](size_t row) { compute_here(of_a[row] = a + (row * pitch)); });
      auto next = FloatRow::load(of_b[0], vl);
      through_step<1>([&](size_t k) {
        const auto values = next;
        if (k + 1 < k_step) next = FloatRow::load(of_b[k + 1], vl);
        size_t row = 0;
        ((sums = fmul_add(sums, of_a[row++][k], values, vl)), ...);
      });
      tile.next += k_step * panel_width;
    };
    MXKIT_DETAIL_CALL body(step, always_right);
  }
};

/// What a finished sum is multiplied by.
enum class Factors : uint8_t { b_scale, scales, unit_and_scales };

/// Zeros that the compiler cannot make once, and then reload for each part.
MXKIT_DETAIL_INLINE auto fresh_zeros(size_t vl) {
  uint32_t zero = 0;
  asm volatile("" : "+r"(zero));
  return view<float>(U32<m2>::splat(zero, vl));
}

/// Adds the slice's parts for `sizeof...(Row)` rows. If the step gets a code wrong, it returns false
/// and leaves the sums as they were.
template <class Step, Factors By, class Rows, size_t... Row>
[[gnu::noinline]] bool add_float_parts(const Slice& slice, Rows rows,
                                         std::index_sequence<Row...>) {
  const size_t vl = slice.vl;
  const size_t length = slice.chunk->length;
  const bool finishes = slice.chunk->finishes;
  const float unit = slice.recipe->method.unit;
  const size_t pitch = slice.target->a->pitch;
  const float* a = slice.target->a->floats + slice.element();
  float* const kept = slice.target->sums.parts + slice.sum();
  float* const totals = slice.target->sums.totals + slice.sum();
  const bool resumes = slice.chunk->resumes;
  Scales scales(slice);
  size_t left = slice.parts.end - slice.parts.begin;

  Step::with(*slice.recipe, vl, [&](auto step, auto all_right) {
    constexpr bool may_fail = !std::is_same_v<decltype(all_right), AlwaysRight>;
    static_assert(!may_fail || sizeof...(Row) == 1);
    float before[panel_width];
    if (may_fail && finishes) store(before, FloatRow::load(totals, vl), vl);
    const auto add_parts = [&](auto... sums) {
      for (; left != 0; --left, rows.end_part(), scales.next_part()) {
        const float* const end_of_part = a + length;
        do {
          MXKIT_DETAIL_CALL step(rows, a, pitch, sums...);
          a += k_step;
        } while (a != end_of_part);
        MXKIT_DETAIL_CALL if (left == 1 && !all_right()) return;
        if (!finishes) {
          (store(kept + (Row * panel_width), sums, vl), ...);
          continue;
        }
        const auto of_b = scales.of_b(vl);
        const auto term = [&](size_t row, auto sum) {
          if constexpr (By == Factors::b_scale) return fmul(sum, of_b, vl);
          return scaled(By == Factors::scales ? sum : fmul(sum, unit, vl), scales.of_a(row), of_b, vl);
        };
        MXKIT_DETAIL_CALL((add_to(totals + (Row * panel_width), term(Row, sums), vl), sums = fresh_zeros(vl)), ...);
      }
    };
    MXKIT_DETAIL_CALL add_parts((resumes ? FloatRow::load(kept + (Row * panel_width), vl) : fresh_zeros(vl))...);
    if (may_fail && finishes && left != 0) store(totals, FloatRow::load(before, vl), vl);
  });
  return left == 0;
}

}  // namespace mxkit::detail::rvv
