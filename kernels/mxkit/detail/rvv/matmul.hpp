/// RVV back end: which inner loop a product takes.
#pragma once

#include "mxkit/detail/rvv/float_products.hpp"
#include "mxkit/detail/rvv/integer_products.hpp"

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

inline bool sums_integers(const ProductRecipe& recipe, const Sizes& sizes) {
  return is_known(recipe.a_format) && is_nibble(recipe.b_format) && sizes.has_short_parts();
}

/// Two digits have no tiled loop, and beat the tile of floats for longer.
inline size_t direct_rows(Rvv, const ProductRecipe& recipe, const Sizes& sizes) {
  return sums_integers(recipe, sizes) && is_minifloat(recipe.a_format) ? most_direct_rows : 2;
}

template <class P>
Method method_of(Rvv, P, const ProductRecipe& recipe, const Sizes& sizes, bool direct) {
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
  return {.a_factor = fields_a_factor,
          .unit = Fields<false>::factor(recipe.b_format) / fields_a_factor};
}

template <class P>
inline constexpr bool may_sum_integers = P::b.any(is_nibble) && P::a.any(is_small_integer);
template <class P>
inline constexpr bool may_sum_digits = P::b.any(is_nibble) && P::a.any(is_minifloat);

/// Whether the scales are within 2^-50 to 2^50. Then a product of two is normal, and so is that
/// times a part of integers. It is also exact: the part has at most 16 bits, and a scale 4.
inline bool are_moderate(const float* scales, size_t stride, size_t rows, size_t columns) {
  constexpr uint32_t lowest = bits_of(0x1p-50F);
  bool moderate = true;
  for_each_slice(columns, [&](size_t first, size_t vl) {
    auto farthest = U32<m2>::splat(0, vl);
    for (size_t row = 0; row < rows; ++row) {
      const auto bits = view<uint32_t>(FloatRow::load(scales + (row * stride) + first, vl));
      farthest = max(farthest, sub(bits, lowest, vl), vl);
    }
    moderate = moderate && !any(above(farthest, bits_of(0x1p50F) - lowest, vl), vl);
  });
  return moderate;
}

/// Calls `body.operator()<length of a short part>()`.
template <class Body>
MXKIT_DETAIL_INLINE auto with_part_length(const Chunk& chunk, Body body) {
  return chunk.length == k_step ? body.template operator()<k_step>()
                                : body.template operator()<span_unit>();
}

/// Calls `body(rows of the slice)`, of the kind that its chunk has.
template <class P, class Body>
MXKIT_DETAIL_INLINE auto with_rows(const Slice& slice, Body body) {
  if constexpr (!P::b_is_packed) {
    if (slice.chunk->line_stride != 0) return body(slice.rows<StoredRows>());
  }
  return body(slice.rows<PackedRows>());
}

inline constexpr std::index_sequence<0> one_row;

/// Runs `fast` over the slice's parts, and `slow` on each one at which that stops.
template <class Fast, class Slow>
MXKIT_DETAIL_INLINE void add_with_fallback(Slice& slice, Fast fast, Slow slow) {
  const size_t end = slice.parts.end;
  for (size_t stop = fast(); stop != end; stop = fast()) {
    slice.parts = {stop, stop + 1};
    slow();
    slice.parts = {stop + 1, end};
  }
}

template <class P, class Decoder, bool HasUnit>
MXKIT_DETAIL_INLINE size_t add_floats(const Slice& slice) {
  return with_rows<P>(
      slice, [&](auto rows) { return add_float_parts<Decoder, HasUnit>(slice, rows, one_row); });
}

/// Calls `body.operator()<Decoder>()` with one that gives the codes' own values.
template <class P, class Body>
MXKIT_DETAIL_INLINE void with_restoring_decoder(Format format, Body body) {
  if constexpr (P::b.any(is_nibble)) {
    if (is_nibble(format)) return body.template operator()<Restored<Converted<NibbleIntegers>>>();
  }
  if constexpr (P::b.any(is_int8)) {
    if (is_int8(format)) return body.template operator()<Restored<Converted<ByteIntegers>>>();
  }
  if constexpr (P::b.any(is_minifloat)) body.template operator()<Restored<Fields<true>>>();
}

/// Whether `add_chunk` takes a direct product's B as stored lines.
template <class P>
bool reads_lines(Rvv, P, const ProductRecipe& recipe, const StoredCodes& b) {
  const bool fast =
      recipe.method.arithmetic != Arithmetic::floats || a_makes_up<P>(recipe.b_format);
  return fast && StoredRows::can_read(b.codes, b.stride);
}

template <class P>
void add_row_of_floats(Slice& slice) {
  const Format format = slice.recipe->b_format;
  const auto look_up = [&] {
    if constexpr (P::b.any(supports_per_tensor)) add_floats<P, LookedUp, true>(slice);
  };
  if constexpr (P::b.any(is_nibble) && a_makes_up<P>(Format::e2m1)) {
    if (is_nibble(format))
      return static_cast<void>(add_floats<P, Converted<NibbleIntegers>, false>(slice));
  }
  if constexpr (P::b.any(supports_per_tensor) && a_makes_up<P>(Format::e4m3)) {
    const auto by_fields = [&] { return add_floats<P, Fields<false>, true>(slice); };
    if (supports_per_tensor(format)) return add_with_fallback(slice, by_fields, look_up);
  }
  with_restoring_decoder<P>(format, [&]<class Decoder>() {
    constexpr bool for_nibbles = std::is_same_v<Decoder, Restored<Converted<NibbleIntegers>>>;
    constexpr bool needed = P::b.any(
        [](Format other) { return is_nibble(other) == for_nibbles && !a_makes_up<P>(other); });
    if constexpr (needed) {
      const auto restored = [&] {
        return add_float_parts<Decoder, false>(slice, slice.rows<PackedRows>(), one_row);
      };
      add_with_fallback(slice, restored, look_up);
    }
  });
}

template <class P>
MXKIT_DETAIL_INLINE void add_row(Slice& slice, bool exact) {
  const Arithmetic arithmetic = slice.recipe->method.arithmetic;
  const auto by_length = [&](auto loop) {
    return with_rows<P>(slice, [&](auto rows) {
      return with_part_length(
          *slice.chunk, [&]<size_t Length>() { return loop.template operator()<Length>(rows); });
    });
  };
  if constexpr (may_sum_integers<P>) {
    const auto integers = [&]<size_t Length>(auto rows) {
      add_integer_parts<NibbleIntegers, Length>(slice, rows, exact, one_row);
    };
    if (arithmetic == Arithmetic::integers) return by_length(integers);
  }
  if constexpr (may_sum_digits<P>) {
    const auto digits = [&]<size_t Length>(auto rows) {
      return add_digit_parts<Length>(slice, rows);
    };
    if (arithmetic == Arithmetic::digits) {
      return add_with_fallback(
          slice, [&] { return by_length(digits); },
          [&] { add_floats<P, Converted<NibbleIntegers>, false>(slice); });
    }
  }
  add_row_of_floats<P>(slice);
}

/// Calls `add(index_sequence of rows)` down the target's rows, with the tallest that fit.
template <size_t... Height, class Add>
MXKIT_DETAIL_INLINE void in_heights(Slice& slice, Add add) {
  const size_t rows = slice.target->rows;
  const auto take = [&]<size_t Rows>() {
    for (; slice.row + Rows <= rows; slice.row += Rows) add(std::make_index_sequence<Rows>());
  };
  slice.row = 0;
  (take.template operator()<Height>(), ...);
}

template <class P>
void add_tile(Slice& slice, float* tile, bool exact) {
  if constexpr (may_sum_integers<P>) {
    if (slice.recipe->method.arithmetic == Arithmetic::integers) {
      fill_tile<NibbleIntegers>(slice, reinterpret_cast<std::int8_t*>(tile));
      const PackedRows rows(reinterpret_cast<const uint8_t*>(tile) + slice.column, 0);
      if (slice.chunk->length == k_step) {
        return in_heights<8, 3, 1>(slice, [&](auto lines) {
          add_integer_parts<ByteIntegers, k_step>(slice, rows, exact, lines);
        });
      }
      return in_heights<4, 1>(slice, [&](auto lines) {
        add_integer_parts<ByteIntegers, span_unit>(slice, rows, exact, lines);
      });
    }
  }
  with_restoring_decoder<P>(slice.recipe->b_format, [&]<class Decoder>() {
    const bool right = fill_tile<Decoder>(slice, tile);
    if constexpr (P::b.any(supports_per_tensor)) {
      if (!right) fill_tile<LookedUp>(slice, tile);
    }
  });
  in_heights<6, 3, 2, 1>(slice, [&](auto lines) {
    add_float_parts<FloatTile, false>(slice, FloatTile{tile + slice.column}, lines);
  });
}

/// Whether `Totals::add_exact` holds for a chunk of integers. Every NVFP4 scale is moderate, or 0
/// or NaN, which do no harm. For a row or two, looking at MX scales costs more than it saves.
inline bool scales_exactly(const ProductRecipe& recipe, const Chunk& chunk, const Target& target,
                           bool tiled) {
  if (recipe.method.arithmetic != Arithmetic::integers) return false;
  if (recipe.b_scaling != Scaling::nvfp4 &&
      !(tiled && are_moderate(chunk.scales, panel_width, chunk.parts, chunk.columns))) {
    return false;
  }
  return recipe.a_scaling == Scaling::nvfp4 ||
         are_moderate(target.scales, target.a->scale_stride, target.rows, chunk.parts);
}

template <class P>
void add_chunk(Rvv, P, const ProductRecipe& recipe, const Chunk& chunk, const Target& target,
               float* tile) {
  const bool exact = may_sum_integers<P> && scales_exactly(recipe, chunk, target, tile != nullptr);
  for_each_slice(chunk.columns, [&](size_t column, size_t vl) {
    Slice slice{&recipe, &chunk, &target, column, vl, 0, {0, chunk.parts}};
    if (tile != nullptr) return add_tile<P>(slice, tile, exact);
    for (; slice.row < target.rows; ++slice.row) {
      slice.parts.begin = 0;
      add_row<P>(slice, exact);
    }
  });
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
