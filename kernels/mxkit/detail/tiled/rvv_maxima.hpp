/// RVV back end: the largest magnitude of each tile of a patch, with all of its bits.
#pragma once

#include "mxkit/detail/rvv/amax.hpp"
#include "mxkit/detail/tiled/patch.hpp"

namespace mxkit::detail::rvv {

/// Narrower tiles share a vector, and wider ones get their own.
inline constexpr size_t narrowest_own_tile = 16;

/// Calls `body(width)` with the narrowest width whose step holds so many lanes, which m4's must. An
/// instruction costs what its LMUL does however few lanes are on.
template <class Body>
MXKIT_DETAIL_INLINE void with_width_for(size_t lanes, Body body) {
  if (lanes <= step_of<mf2>()) return body(std::integral_constant<int, mf2>());
  if (lanes <= step_of<m1>()) return body(std::integral_constant<int, m1>());
  if (lanes <= step_of<m2>()) return body(std::integral_constant<int, m2>());
  body(std::integral_constant<int, m4>());
}

/// By a reduction for each tile of a row, where one step of width `W` holds a tile.
template <int W, class In>
MXKIT_DETAIL_LOOP void reduce_tiles(const In* values, size_t columns, size_t width, In* maxima) {
  using Bits = BitsOf<In>;
  const auto zero = Vec<Bits, m1>::splat(0, 1);
  const auto reduce = [&](size_t vl) {
    const auto magnitudes = bit_and(load_bits<W>(values, 1, vl), magnitude_mask<In>, vl);
    store(reinterpret_cast<Bits*>(maxima++), __riscv_vredmaxu(magnitudes, zero, vl), 1);
  };
  for (; columns > width; columns -= width, values += width) MXKIT_DETAIL_CALL reduce(width);
  MXKIT_DETAIL_CALL reduce(columns);
}

/// For 16-bit values in tiles of whole groups of 32, by folding many at once.
template <class In>
MXKIT_DETAIL_LOOP void fold_tiles(const In* values, size_t columns, size_t groups, size_t count,
                                  In* maxima) {
  uint16_t folded[longest_flat_patch / 8];
  measure_groups<5, m8>(columns, count * groups, folded, [&](size_t first, size_t vl) {
    return load_halves<m8>(values + first, vl);
  });
  keep_largest_of_runs(folded, groups, count, &maxima->bits);
}

/// For one row of tiles that get their own vectors.
template <class In>
void measure_row(const In* values, size_t columns, size_t width, size_t count, In* maxima) {
  if constexpr (sizeof(In) == 2) {
    constexpr size_t widest_folded = 128;
    if (width % 32 == 0 && width <= widest_folded)
      return fold_tiles(values, columns, width / 32, count, maxima);
  }
  if (width <= step_of<m4>()) {
    return with_width_for(width,
                          [&](auto lmul) { reduce_tiles<lmul>(values, columns, width, maxima); });
  }
  for_each_step(columns, width, [&](size_t first, size_t length) {
    *maxima++ = std::bit_cast<In>(largest_magnitude<false>(values + first, length));
  });
}

/// By way of the maxima of the columns, for a patch that has few enough.
template <class In>
[[gnu::noinline]] void measure_by_columns(const TilePatch<In>& patch, size_t count, In* maxima) {
  const size_t columns = patch.shape.columns;
  const size_t width = patch.tile_columns;
  In of_columns[longest_tall_patch];
  measure_columns(patch.values, patch.shape.value_stride, patch.shape.rows, columns, of_columns);
  if (width >= narrowest_own_tile) return measure_row(of_columns, columns, width, count, maxima);
  zero_bytes(Rvv{}, reinterpret_cast<uint8_t*>(of_columns + columns), 1,
             sizeof(In) * ((count * width) - columns));
  keep_largest_of_runs(reinterpret_cast<const BitsOf<In>*>(of_columns), width, count,
                       reinterpret_cast<BitsOf<In>*>(maxima));
}

template <class In>
void measure_tiles(Rvv, const TilePatch<In>& patch, size_t count, In* maxima) {
  const size_t width = patch.tile_columns;
  if (patch.shape.rows == 1 && width >= narrowest_own_tile)
    return measure_row(patch.values, patch.shape.columns, width, count, maxima);
  if (width <= longest_tall_patch) {
    return for_each_step(count, longest_tall_patch / width, [&](size_t first, size_t some) {
      measure_by_columns(patch.tiles({first, first + some}), some, maxima + first);
    });
  }
  BitsOf<In> largest = 0;
  for_each_step(patch.shape.columns, longest_tall_patch, [&](size_t first, size_t columns) {
    measure_by_columns(patch.slice({0, patch.shape.rows}, {first, first + columns}), 1, maxima);
    largest = greater(largest, std::bit_cast<BitsOf<In>>(*maxima));
  });
  *maxima = std::bit_cast<In>(largest);
}

}  // namespace mxkit::detail::rvv
