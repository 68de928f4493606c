/// RVV back end: which inner loop a product takes.
#pragma once

#include "mxkit/detail/rvv/float_products.hpp"
#include "mxkit/detail/rvv/integer_tile.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// A times this stays finite, and times a code's `Fields` it is a normal number.
inline constexpr float fields_a_factor = 0x1p104F;

/// Whether a direct product takes B's values as a decoder first has them, and A makes up for it.
/// Half of an fp32 value may round, and a plain value times 2^104 may overflow.
template <class P>
constexpr bool a_makes_up(Format of_b) {
  if (is_nibble(of_b)) return P::a_kind != AKind::floats;
  return supports_per_tensor(of_b) && P::a_kind == AKind::codes;
}

constexpr bool has_nan_at_80(Format format) {
  return supports_per_tensor(format) && !spec_of(format).has_negative_zero();
}
constexpr bool has_nan_on_top(Format format) {
  return supports_per_tensor(format) && !has_nan_at_80(format);
}

inline bool sums_integers(const ProductRecipe& recipe, const Sizes& sizes) {
  return is_known(recipe.a_format) && is_nibble(recipe.b_format) && sizes.has_short_parts();
}

/// Two digits have no loop for many rows, and beat the tile of floats for longer.
inline size_t direct_rows(Rvv, const ProductRecipe& recipe, const Sizes& sizes) {
  return sums_integers(recipe, sizes) && is_minifloat(recipe.a_format) ? most_direct_rows : 2;
}

template <class P>
Method choose_arithmetic(const ProductRecipe& recipe, const Sizes& sizes, bool direct) {
  const float b_step = step_of_format(recipe.b_format);
  if (sums_integers(recipe, sizes)) {
    if (is_small_integer(recipe.a_format))
      return {Arithmetic::integers, 1, step_of_format(recipe.a_format) * b_step};
    // The largest value is at most 30720 of these. A shorter k may have no room for digits.
    const float a_step = power_of_two(spec_of(recipe.a_format).emax() - 14);
    if (direct && sizes.k > span_unit) return {Arithmetic::digits, b_step, a_step * b_step};
  }
  if (!direct || !a_makes_up<P>(recipe.b_format)) return {};
  if (is_nibble(recipe.b_format)) return {.a_factor = b_step};
  return {.a_factor = fields_a_factor, .unit = Fields::factor(recipe.b_format) / fields_a_factor};
}

template <class P>
Method method_of(Rvv, P, const ProductRecipe& recipe, const Sizes& sizes, bool direct) {
  Method method = choose_arithmetic<P>(recipe, sizes, direct);
  method.takes_whole_rows = ByteRow::lanes() >= panel_width;
  return method;
}

template <class P>
inline constexpr bool may_sum_integers = P::b.any(is_nibble) && P::a.any(is_small_integer);
template <class P>
inline constexpr bool may_sum_digits = P::b.any(is_nibble) && P::a.any(is_minifloat);

/// Calls `body(rows of the slice)`, of the kind that its chunk has.
template <class P, class Body>
MXKIT_DETAIL_INLINE auto with_rows(const Slice& slice, Body body) {
  if constexpr (!P::b_is_packed) {
    if (slice.chunk->line_stride != 0) MXKIT_DETAIL_CALL return body(slice.rows<StoredRows>());
  }
  MXKIT_DETAIL_CALL return body(slice.rows<PackedRows>());
}

inline constexpr std::index_sequence<0> one_row;
/// For a method whose unit is 1.
template <class P>
inline constexpr Factors factors_of =
    P::a_kind == AKind::codes ? Factors::scales : Factors::b_scale;

template <class P, class Step, Factors By>
MXKIT_DETAIL_INLINE bool add_floats(const Slice& slice) {
  return with_rows<P>(slice,
                      [&](auto rows) { return add_float_parts<Step, By>(slice, rows, one_row); });
}

/// Calls `body.operator()<Decoder>()` with one that gives the codes' own values.
template <FormatSet Formats, class Body>
MXKIT_DETAIL_INLINE void with_restoring_decoder(Format format, Body body) {
  if constexpr (Formats.any(is_nibble)) {
    if (is_nibble(format)) return body.template operator()<Restored<Converted<NibbleIntegers>>>();
  }
  if constexpr (Formats.any(is_int8)) {
    if (is_int8(format)) return body.template operator()<Restored<Converted<ByteIntegers>>>();
  }
  if constexpr (Formats.any(is_minifloat)) body.template operator()<Restored<Fields>>();
}

/// Those that a direct product restores.
template <class P>
inline constexpr FormatSet restored_formats =
    P::b.where([](Format format) { return !a_makes_up<P>(format); });

/// Whether `add_chunk` takes B as stored lines.
template <class P>
bool reads_lines(Rvv, P, const ProductRecipe& recipe, const StoredCodes& b, bool direct) {
  const bool fast =
      recipe.method.arithmetic != Arithmetic::floats || (direct && a_makes_up<P>(recipe.b_format));
  return fast && StoredRows{b.codes, b.stride}.is_aligned();
}

/// Returns false, having added nothing, if B has a code that is not finite.
template <class P>
MXKIT_DETAIL_INLINE bool add_finite_floats(const Slice& slice) {
  const Format format = slice.recipe->b_format;
  if constexpr (P::b.any(is_nibble) && a_makes_up<P>(Format::e2m1)) {
    if (is_nibble(format)) return add_floats<P, NibbleStep, factors_of<P>>(slice);
  }
  if constexpr (P::b.any(has_nan_on_top) && a_makes_up<P>(Format::e4m3)) {
    if (has_nan_on_top(format)) return add_floats<P, FieldsStep<false>, Factors::unit_and_scales>(slice);
  }
  if constexpr (P::b.any(has_nan_at_80) && a_makes_up<P>(Format::e4m3fnuz)) {
    if (has_nan_at_80(format)) return add_floats<P, FieldsStep<true>, Factors::unit_and_scales>(slice);
  }
  bool added = false;
  with_restoring_decoder<restored_formats<P>>(format, [&]<class Decoder>() {
    added = add_float_parts<DecodingStep<Decoder>, factors_of<P>>(slice, slice.rows<PackedRows>(), one_row);
  });
  return added;
}

template <class P>
MXKIT_DETAIL_INLINE void add_row_of_floats(const Slice& slice) {
  if (add_finite_floats<P>(slice)) return;
  if constexpr (P::b.any(supports_per_tensor))
    add_floats<P, DecodingStep<LookedUp>, Factors::unit_and_scales>(slice);
}

/// `add_integer_parts`, fused where that may hold. Two digits times an NVFP4 scale may round.
template <class P, int Digits>
MXKIT_DETAIL_INLINE size_t add_integer_row(const Slice& slice, bool moderate_a) {
  return with_rows<P>(slice, [&](auto rows) {
    if (slice.chunk->length == span_unit) {
      const size_t stop = moderate_a ? add_integer_parts<span_unit, Digits, true>(slice, rows) : not_moderate;
      return stop != not_moderate ? stop : add_integer_parts<span_unit, Digits, false>(slice, rows);
    }
    if constexpr (Digits == 1) {
      if (moderate_a && slice.recipe->b_scaling == Scaling::nvfp4)
        return add_integer_parts<k_step, 1, true>(slice, rows);
    }
    return add_integer_parts<k_step, Digits, false>(slice, rows);
  });
}

/// Calls `add(index_sequence of rows)` down the target's rows, with the tallest that fit. Two of
/// the second height are taken where they finish the rows.
template <size_t Tallest, size_t Second, size_t... Rest, class Add>
MXKIT_DETAIL_INLINE void in_heights(Slice& slice, Add add) {
  const auto take = [&]<size_t Rows>() {
    for (size_t left = slice.target->rows - slice.row; left >= Rows; left -= Rows) {
      if (Rows == Tallest && left == 2 * Second && left % Tallest != 0) return;
      add(std::make_index_sequence<Rows>());
      slice.row += Rows;
    }
  };
  slice.row = 0;
  take.template operator()<Tallest>();
  take.template operator()<Second>();
  (take.template operator()<Rest>(), ...);
}

/// On long vectors the tile holds fewer parts, and perhaps none.
template <class P>
MXKIT_DETAIL_INLINE void add_integer_rows(Slice& slice, const Tile& tile) {
  const bool moderate_a = has_moderate_a(slice);
  const size_t length = slice.chunk->length;
  if (tile.floats * sizeof(float) < tile_part_bytes(length)) {
    for (; slice.row < slice.target->rows; ++slice.row) add_integer_row<P, 1>(slice, moderate_a);
    return;
  }
  auto* const bytes = reinterpret_cast<std::int8_t*>(tile.data);
  const size_t at_once = tile.floats * sizeof(float) / tile_part_bytes(length);
  for_each_step(slice.chunk->parts, at_once, [&](size_t first, size_t count) {
    slice.parts = {first, first + count};
    slice.row = 0;
    const bool moderate =
        with_rows<P>(slice, [&](auto rows) { return fill_integer_tile(slice, rows, bytes); }) &&
        moderate_a;
    if (length == k_step) {
      return in_heights<11, 10, 4, 2, 1>(
          slice, [&](auto rows) { add_integer_tile<k_step, rows.size()>(slice, bytes, moderate); });
    }
    in_heights<6, 4, 2, 1>(slice, [&](auto rows) {
      add_integer_tile<span_unit, rows.size()>(slice, bytes, moderate);
    });
  });
}

/// A part with a misfit is summed in floats.
template <class P>
MXKIT_DETAIL_INLINE void add_row_of_digits(Slice& slice, bool moderate_a) {
  const size_t end = slice.chunk->parts;
  for (slice.parts.begin = 0; slice.parts.begin < end; ++slice.parts.begin) {
    slice.parts.end = end;
    slice.parts.begin = add_integer_row<P, 2>(slice, moderate_a);
    if (slice.parts.begin == end) return;
    slice.parts.end = slice.parts.begin + 1;
    add_floats<P, NibbleStep, factors_of<P>>(slice);
  }
}

template <class P>
void add_tile(Slice& slice, float* tile) {
  with_restoring_decoder<P::b>(slice.recipe->b_format, [&]<class Decoder>() {
    const bool right = fill_tile<Decoder>(slice, tile);
    if constexpr (P::b.any(supports_per_tensor)) {
      if (!right) fill_tile<LookedUp>(slice, tile);
    }
  });
  in_heights<6, 3, 2, 1>(slice, [&](auto lines) {
    add_float_parts<TileStep, factors_of<P>>(slice, TileStep{tile + slice.column}, lines);
  });
}

template <class P>
void add_chunk(Rvv, P, const ProductRecipe& recipe, const Chunk& chunk, const Target& target,
               const Tile& tile) {
  const Arithmetic arithmetic = recipe.method.arithmetic;
  for_each_slice(chunk.columns, [&](size_t column, size_t vl) {
    Slice slice{&recipe, &chunk, &target, column, vl, 0, {0, chunk.parts}};
    if constexpr (may_sum_integers<P>) {
      if (arithmetic == Arithmetic::integers) return add_integer_rows<P>(slice, tile);
    }
    if (tile.floats != 0) return add_tile<P>(slice, tile.data);
    if constexpr (may_sum_digits<P>) {
      if (arithmetic == Arithmetic::digits) {
        const bool moderate_a = has_moderate_a(slice);
        for (; slice.row < target.rows; ++slice.row) add_row_of_digits<P>(slice, moderate_a);
        return;
      }
    }
    for (; slice.row < target.rows; ++slice.row) add_row_of_floats<P>(slice);
  });
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
