/// RVV back end: the ways to take `k_step` of B's codes as floats.
///
/// A kind of step has `with(recipe, vl, body)`, which calls `body(step, all_right)`.
/// `step(rows, a, sum)` adds the products by one row of A, `step(rows, tile)` writes rows of a tile
/// and moves on, and `all_right()` says whether every code so far has been got right.
#pragma once

#include "mxkit/detail/matmul/rvv/row_steps.hpp"

namespace mxkit::detail::rvv {

struct AlwaysRight {
  constexpr bool operator()() const { return true; }
};

/// By one of panel_values.hpp's decoders.
template <class Decoder>
struct DecodingStep {
  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe& recipe, size_t vl, Body body) {
    Decoder::with(recipe, vl, [&](auto read) {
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
  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe& recipe, size_t vl, Body body) {
    const std::int8_t* steps = nibble_steps(recipe.b_format);
    const auto table = IntegerRow::load(steps, 16);
    const auto step = [&](auto& rows, const float* a, auto& sum) {
      add_nibble_step(rows, steps, table, a, vl, sum);
    };
    MXKIT_DETAIL_CALL body(step, AlwaysRight{});
  }
};

/// 8- or 6-bit floats by their fields.
template <Specials S, bool Restores>
struct FieldsStep {
  template <class Body>
  MXKIT_DETAIL_INLINE static void with(const MatmulRecipe& recipe, size_t vl, Body body) {
    const FormatSpec& spec = spec_of(recipe.b_format);
    const Fields fields(spec);
    auto most = IntegerRow::splat(0, vl);
    auto most_unsigned = ByteRow::splat(0, vl);
    const auto step = [&](auto& rows, auto& floats, auto&... sum) {
      if constexpr (sizeof...(sum) == 0) {
        auto unused = FloatRow::undefined();
        take_fields_step<S, Restores, true>(rows, fields, floats, vl, unused, most, most_unsigned);
        floats += k_step * panel_width;
      } else {
        take_fields_step<S, Restores, false>(rows, fields, floats, vl, sum..., most, most_unsigned);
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

}  // namespace mxkit::detail::rvv
