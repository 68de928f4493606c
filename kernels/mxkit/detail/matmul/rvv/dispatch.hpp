/// RVV back end: which inner loop a matrix multiply takes.
#pragma once

#include "mxkit/detail/matmul/rvv/float_tile.hpp"
#include "mxkit/detail/matmul/rvv/integer_tile.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// A times this stays finite, and times a code's `Fields` it is a normal number.
inline constexpr float fields_a_factor = 0x1p104F;

/// A step first gets B's values times a power of two. Under a direct plan, A can absorb the
/// inverse, unless that could round (half of an fp32 value) or overflow (a plain value times
/// 2^104).
template <class P>
constexpr bool a_absorbs_b_factor(Format of_b) {
  if (is_nibble(of_b)) return P::a_kind != AKind::floats;
  return is_minifloat(of_b) && P::a_kind == AKind::codes;
}

template <class P>
inline constexpr bool may_have_short_nibbles =
    P::b.any(is_nibble) && (P::linked.may_have(k_step) || P::linked.may_have(span_unit));
template <class P>
inline constexpr bool may_sum_integers = may_have_short_nibbles<P> && P::a.any(is_small_integer);
template <class P>
inline constexpr bool may_sum_digits = may_have_short_nibbles<P> && P::a.any(is_minifloat);
template <class P>
inline constexpr bool may_sum_floats =
    !may_sum_integers<P> || P::linked.k_block == Linked::any_k_block;

/// That includes A as two digits. Without block scales, too many of its values would not fit them.
constexpr bool sums_integers(const MatmulRecipe& recipe, const Sizes& sizes) {
  return recipe.a_scale_type != ScaleType::none && is_nibble(recipe.b_format) &&
         sizes.has_short_k_blocks();
}

/// A tile pays from two rows of integers, and from three of floats. Two digits have no tile of
/// their own, and beat that of floats for longer.
constexpr size_t direct_rows(Rvv, const MatmulRecipe& recipe, const Sizes& sizes) {
  if (!sums_integers(recipe, sizes)) return 2;
  return is_minifloat(recipe.a_format) ? 8 : 1;
}

template <class P>
MXKIT_DETAIL_INLINE constexpr Method method_of(Rvv, P, const MatmulRecipe& recipe,
                                               const Sizes& sizes, bool direct) {
  const float b_step = step_of_format(recipe.b_format);
  if (!may_sum_floats<P> || sums_integers(recipe, sizes)) {
    if (!may_sum_floats<P> || is_small_integer(recipe.a_format))
      return {Arithmetic::integers, 1, step_of_format(recipe.a_format) * b_step};
    // The largest value is at most 30720 of these. A shorter k may have no room for digits.
    const float a_step = power_of_two(spec_of(recipe.a_format).emax() - 14);
    if (direct && sizes.k > span_unit) return {Arithmetic::digits, b_step, a_step * b_step};
  }
  if (!direct || !a_absorbs_b_factor<P>(recipe.b_format)) return {};
  if (is_nibble(recipe.b_format)) return {.a_factor = b_step};
  return {.a_factor = fields_a_factor,
          .unit = Fields(spec_of(recipe.b_format)).factor / fields_a_factor};
}

inline bool spans_panel(Rvv) { return ByteRow::lanes() >= panel_width; }

/// Returns `body.operator()<length of the chunk's short k-blocks>()`.
template <class P, class Body>
MXKIT_DETAIL_INLINE auto with_k_block_length(const Chunk& chunk, Body body) {
  if constexpr (P::linked.k_block != Linked::any_k_block) {
    MXKIT_DETAIL_CALL return body.template operator()<P::linked.k_block>();
  } else {
    MXKIT_DETAIL_CALL return chunk.length == k_step ? body.template operator()<k_step>()
                                                    : body.template operator()<span_unit>();
  }
}

/// Calls `body(rows of the slice)`, of the kind that its chunk has.
template <class P, int W, class Body>
MXKIT_DETAIL_INLINE auto with_rows(const Slice<W>& slice, Body body) {
  if constexpr (!P::b_is_packed) {
    if (slice.chunk->line_stride != 0)
      MXKIT_DETAIL_CALL return body(slice.template rows<StoredRows>());
  }
  MXKIT_DETAIL_CALL return body(slice.template rows<PackedRows>());
}

constexpr Specials specials_of(Format format) {
  if (spec_of(format).bits == 6) return Specials::none_in_six_bits;
  return spec_of(format).has_negative_zero() ? Specials::on_top : Specials::at_80;
}

/// Returns `body.operator()<Step>()` for the fast kind of step of B's format, which gives the
/// codes' own values unless the plan is `Direct` and A absorbs B's factor.
template <class P, bool Direct, class Body>
MXKIT_DETAIL_INLINE bool with_fast_step(Format format, Body body) {
  if constexpr (P::b.any(is_nibble)) {
    using Step = std::conditional_t<Direct && a_absorbs_b_factor<P>(Format::e2m1), NibbleStep,
                                    DecodingStep<Converted<NibbleIntegers>>>;
    if (is_nibble(format)) return body.template operator()<Step>();
  }
  if constexpr (P::b.any(is_int8)) {
    if (is_int8(format)) return body.template operator()<DecodingStep<Converted<ByteIntegers>>>();
  }
  return with_constant<first_of<Specials, 3>>(specials_of(format), [&]<Specials S>() {
    constexpr auto has_them = [](Format other) {
      return is_minifloat(other) && specials_of(other) == S;
    };
    if constexpr (P::b.any(has_them)) {
      return body
          .template operator()<FieldsStep<S, !(Direct && a_absorbs_b_factor<P>(Format::e4m3))>>();
    } else {
      return false;
    }
  });
}

/// Calls `body` with the fast step, and again with the table if B had an Inf or a NaN.
template <class P, bool Direct, class Body>
MXKIT_DETAIL_INLINE void with_step(Format format, Body body) {
  if (with_fast_step<P, Direct>(format, body)) return;
  if constexpr (P::b.any([](Format each) { return spec_of(each).is_fp8(); }))
    body.template operator()<DecodingStep<LookedUp>>();
}

inline bool reads_lines(Rvv, const StoredCodes& b) {
  return StoredRows{b.codes, b.stride}.is_aligned();
}

template <class Step>
inline constexpr bool may_have_unit = std::is_same_v<Step, DecodingStep<LookedUp>>;
template <Specials S>
inline constexpr bool may_have_unit<FieldsStep<S, false>> = true;

template <class P, class Step, int W>
MXKIT_DETAIL_INLINE bool add_floats(const Slice<W>& slice) {
  constexpr Factors factors = P::a_kind != AKind::codes ? Factors::b_scale
                              : may_have_unit<Step>     ? Factors::unit_and_scales
                                                        : Factors::scales;
  return with_rows<P>(slice,
                      [&](auto rows) { return add_float_k_blocks<Step, factors>(slice, rows); });
}

/// `add_integer_k_blocks`, fused where that may hold. Two digits times an E4M3 scale may round.
template <class P, int Digits, int W>
MXKIT_DETAIL_INLINE size_t add_integer_row(const Slice<W>& slice) {
  return with_k_block_length<P>(*slice.chunk, [&]<size_t Length>() {
    return with_rows<P>(slice, [&](auto rows) {
      if constexpr (Length == span_unit || Digits == 1) {
        const bool may_fuse = slice.target->a->has_fast_scales &&
                              slice.recipe->b_scale_type == fused_scale_type<Length>;
        const size_t stop =
            may_fuse ? add_integer_k_blocks<Length, Digits, true>(slice, rows) : not_moderate;
        if (stop != not_moderate) return stop;
      }
      return add_integer_k_blocks<Length, Digits, false>(slice, rows);
    });
  });
}

/// At m2 on long vectors, which a build for another core may meet, the tile holds fewer k-blocks,
/// and perhaps none.
template <class P, int W>
MXKIT_DETAIL_INLINE void add_integer_rows(Slice<W>& slice, const Tile& tile) {
  const size_t length = slice.chunk->length;
  if (tile.floats * sizeof(float) < tile_k_block_bytes<W>(length)) {
    for (; slice.row < slice.target->rows; ++slice.row) add_integer_row<P, 1>(slice);
    return;
  }
  auto* const bytes = reinterpret_cast<std::int8_t*>(tile.data);
  const size_t at_once = tile.floats * sizeof(float) / tile_k_block_bytes<W>(length);
  for_each_step(slice.chunk->k_blocks, at_once, [&](size_t first, size_t count) {
    slice.k_blocks = {first, first + count};
    const bool moderate =
        with_rows<P>(slice, [&](auto rows) { return fill_integer_tile(slice, rows, bytes); }) &&
        slice.target->a->has_fast_scales;
    with_k_block_length<P>(
        *slice.chunk, [&]<size_t Length>() { add_integer_tile<Length>(slice, bytes, moderate); });
  });
}

/// A k-block with a misfit is summed in floats.
template <class P, int W>
MXKIT_DETAIL_INLINE void add_digit_rows(Slice<W>& slice) {
  const size_t end = slice.chunk->k_blocks;
  for (; slice.row < slice.target->rows; ++slice.row) {
    for (size_t k_block = 0; k_block < end; ++k_block) {
      slice.k_blocks = {k_block, end};
      k_block = add_integer_row<P, 2>(slice);
      slice.k_blocks = {k_block, k_block + 1};
      if (k_block != end) add_floats<P, NibbleStep>(slice);
    }
  }
}

template <class P, int W>
MXKIT_DETAIL_INLINE void add_float_rows(Slice<W>& slice, const Tile& tile) {
  const Format format = slice.recipe->b_format;
  if (tile.floats == 0) {
    for (; slice.row < slice.target->rows; ++slice.row)
      with_step<P, true>(format, [&]<class Step>() { return add_floats<P, Step>(slice); });
    return;
  }
  float* const floats = tile.data + slice.column;
  with_step<P, false>(format, [&]<class Step>() {
    return with_rows<P>(slice,
                        [&](auto rows) { return fill_float_tile<Step>(slice, rows, floats); });
  });
  add_float_tile(slice, floats);
}

template <class P>
void add_chunk(Rvv, P, const MatmulRecipe& recipe, const Chunk& chunk, const Target& target,
               const Tile& tile) {
  const Arithmetic arithmetic = recipe.method.arithmetic;
  with_width([&]<int W>() {
    for_each_slice<W>(chunk.columns, [&](size_t column, size_t vl) {
      Slice<W> slice{&recipe, &chunk, &target, column, vl, 0, {0, chunk.k_blocks}};
      if constexpr (may_sum_integers<P>) {
        if (arithmetic == Arithmetic::integers) return add_integer_rows<P>(slice, tile);
      }
      if constexpr (may_sum_digits<P>) {
        if (arithmetic == Arithmetic::digits) return add_digit_rows<P>(slice);
      }
      if constexpr (may_sum_floats<P>) add_float_rows<P>(slice, tile);
    });
  });
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
