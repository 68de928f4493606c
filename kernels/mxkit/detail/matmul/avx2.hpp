/// AVX2 back end: matrix multiplies of 4-bit weights by int8 or 4-bit codes, in short k-blocks.
/// Every other pair is summed by the scalar back end.
#pragma once

#include "mxkit/detail/matmul/avx2/sums.hpp"
#include "mxkit/detail/matmul/scalar.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::avx2 {

template <class P>
inline constexpr bool may_sum_integers = P::a.any(is_small_integer) && P::b.any(is_nibble);

constexpr bool sums_integers(const MatmulRecipe& recipe, const Sizes& sizes) {
  return is_small_integer(recipe.a_format) && is_nibble(recipe.b_format) &&
         sizes.has_short_k_blocks();
}

constexpr size_t direct_rows(Avx2, const MatmulRecipe& recipe, const Sizes& sizes) {
  return sums_integers(recipe, sizes) ? 1 : direct_rows(scalar::Scalar{}, recipe, sizes);
}

template <class P>
constexpr Method method_of(Avx2, P, const MatmulRecipe& recipe, const Sizes& sizes, bool) {
  if (!sums_integers(recipe, sizes)) return {};
  return {.arithmetic = Arithmetic::unsigned_b,
          .unit = step_of_format(recipe.a_format) * step_of_format(recipe.b_format)};
}

inline bool spans_panel(Avx2) { return true; }

template <class P>
void prepare_codes(Avx2, P, const MatmulRecipe& recipe, const StoredCodes& from, Range lines,
                   Range ks, const Prepared& a, size_t at) {
  if (may_sum_integers<P> && recipe.method.arithmetic == Arithmetic::unsigned_b)
    return prepare_integers(from, recipe.a_format, lines, ks, a, at);
  prepare_codes(scalar::Scalar{}, P{}, recipe, from, lines, ks, a, at);
}

template <class P>
void add_chunk(Avx2, P, const MatmulRecipe& recipe, const Chunk& chunk, const Target& target,
               const Tile& tile) {
  if (!may_sum_integers<P> || recipe.method.arithmetic != Arithmetic::unsigned_b)
    return add_chunk(scalar::Scalar{}, P{}, recipe, chunk, target, tile);
  const auto add = [&]<size_t Length, ScaleType OfScales>() {
    using Reader = PanelReader<P::b_is_packed, OfScales>;
    if constexpr (may_sum_integers<P> && P::linked.may_have(Length)) {
      if (tile.floats != 0) return add_rows<Length, Reader>(recipe, chunk, target);
      for (size_t row = 0; row < target.rows; ++row)
        add_row<Length, Reader>(recipe, chunk, {target, row});
    }
  };
  with_constant<set_of(ScaleType::e8m0, ScaleType::e4m3)>(recipe.b_scale_type, [&]<ScaleType S>() {
    if (chunk.length == k_step) return add.template operator()<k_step, S>();
    add.template operator()<span_unit, S>();
  });
}

/// A panel that the matrix does not fill is left to the scalar back end, and so is an FP8 D.
template <class D>
  requires is_value_type<D>
uint32_t finish_sums(Avx2, const Epilogue<D>& given, const float* sums, Range rows, Range columns) {
  if (columns.size() != batch) return finish_sums(scalar::Scalar{}, given, sums, rows, columns);
  const Epilogue<D> epilogue = given;
  LargestMagnitude<float> largest;
  for (size_t row = rows.begin; row < rows.end; ++row, sums += panel_width) {
    const size_t at = (row * epilogue.stride) + columns.begin;
    Floats results;
    MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
      __m256 result = settled(load_values(sums + (i * lanes)) * epilogue.sum_factor);
      if (epilogue.c != nullptr)
        result += settled(load_values(epilogue.c + at + (i * lanes)) * epilogue.c_factor);
      if (epilogue.bias != nullptr)
        result += load_values(epilogue.bias + columns.begin + (i * lanes));
      largest.take(as_bits(result));
      results.at[i] = result;
    }
    store_batch(epilogue.d + at, results, batch);
  }
  return bits_of(largest.value());
}

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
