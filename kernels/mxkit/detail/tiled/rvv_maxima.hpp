/// RVV back end: the largest magnitude of each tile of a patch, with all of its bits.
#pragma once

#include "mxkit/detail/rvv/amax.hpp"
#include "mxkit/detail/tiled/patch.hpp"

namespace mxkit::detail::rvv {

/// Narrower tiles share a vector, and wider ones get their own.
inline constexpr size_t narrowest_own_tile = 16;

/// Calls `body(width)` with the narrowest width whose step holds so many lanes, or else with m4. An
/// instruction costs what its LMUL does however few lanes are on.
template <class Body>
MXKIT_DETAIL_INLINE void with_width_for(size_t lanes, Body body) {
  if (lanes <= step_of<m1>()) return body(std::integral_constant<int, m1>());
  if (lanes <= step_of<m2>()) return body(std::integral_constant<int, m2>());
  body(std::integral_constant<int, m4>());
}

/// By a reduction for each tile of a row.
template <int W, class In>
MXKIT_DETAIL_LOOP void reduce_tiles(const In* values, size_t columns, size_t width, In* maxima) {
  using Bits = BitsOf<In>;
  const size_t step = step_of<W>();
  for_each_step(columns, width, [&](size_t first, size_t length) {
    const size_t lanes = lesser(step, length);
    auto largest = doubled(load_bits<W>(values + first, 1, lanes), lanes);
    for (size_t done = lanes; done < length; done += step) {
      const size_t vl = lesser(step, length - done);
      const auto bits = doubled(load_bits<W>(values + first + done, 1, vl), vl);
      largest = max_keeping_tail(largest, largest, bits, vl);
    }
    *maxima++ = std::bit_cast<In>(static_cast<Bits>(largest_lane<Bits>(largest, lanes) / 2));
  });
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
  with_width_for(width, [&](auto lmul) { reduce_tiles<lmul>(values, columns, width, maxima); });
}

/// By way of the maxima of the columns, for a patch that has few enough.
template <class In>
[[gnu::noinline]] void measure_by_columns(const Patch<In>& patch, size_t count, In* maxima) {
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
void measure_tiles(Rvv, const Patch<In>& patch, size_t count, In* maxima) {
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
