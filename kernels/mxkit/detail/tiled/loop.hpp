/// Quantisation with float scales: a PE's share of the tiles, in patches.
///
/// The elements are counted tile by tile, and each PE takes an equal run of them. So a share is
/// some whole tiles, with a part of a tile at either end.
#pragma once

#include "mxkit/detail/checks.hpp"
#include "mxkit/detail/tiled/scalar.hpp"

#define MXKIT_DETAIL_OPERATOR tiled
#include "mxkit/detail/include_backend.hpp"

namespace mxkit::detail {

/// What this operator needs from a back end. `count` is the number of the patch's tiles.
template <class B, class In, Format F, class Scale>
concept QuantizesTiles = requires(B backend, const TilePatch<In>& patch, size_t count, In* maxima,
                                  Scale* stored, float* scales) {
  // The largest magnitude of each tile, where a NaN is the largest.
  measure_tiles(backend, patch, count, maxima);
  // Each tile's scale under this largest value, as it is stored and as the same value in fp32.
  scale_tiles(backend, maxima, count, largest_value<F>, stored, scales);
  // Each code is cast(value / its tile's scale), as by a true division.
  encode_tiles<F>(backend, patch, count, scales);
};

/// Where a PE's share starts or ends.
struct TileCut {
  size_t band;    ///< Which row of tiles.
  size_t tile;    ///< Which tile of that band.
  size_t offset;  ///< How many of its elements come before.
};

/// A tile of at most so many elements goes whole to one PE.
inline constexpr size_t largest_unshared_tile = 256;

/// The cut before the element with this number, or else at the start of its tile.
[[gnu::noinline]] inline TileCut cut_before(size_t element, const MatrixShape& shape,
                                            const TileGrid& grid) {
  if (element == shape.rows * shape.columns) return {grid.down - 1, grid.across, 0};
  const size_t in_band = grid.tile_rows * shape.columns;
  const size_t band = element / in_band;
  const size_t within = element - (band * in_band);
  const size_t size =
      lesser(grid.tile_rows, shape.rows - (band * grid.tile_rows)) * grid.tile_columns;
  return {band, within / size, size > largest_unshared_tile ? within % size : 0};
}

/// About those of a tile's elements. It is cut across its longer side.
template <class In>
constexpr TilePatch<In> part_of(const TilePatch<In>& tile, Range elements) {
  const size_t rows = tile.shape.rows;
  const size_t columns = tile.shape.columns;
  if (rows >= columns)
    return tile.slice({elements.begin / columns, elements.end / columns}, {0, columns});
  return tile.slice({0, rows}, {elements.begin / rows, elements.end / rows});
}

/// Writes the scales of the `count` tiles of `measured`, and the codes of `encoded`, which is the
/// same patch or a part of its one tile. A part may be empty.
template <Format F, class Backend, class In, class Scale>
[[gnu::noinline]] void quantize_patch(const TilePatch<In>& measured, const TilePatch<In>& encoded,
                                      size_t count, Scale* stored) {
  In maxima[most_tiles];
  float scales[most_tiles];
  measure_tiles(Backend{}, measured, count, maxima);
  scale_tiles(Backend{}, maxima, count, largest_value<F>, stored, scales);
  if (!is_empty(encoded.shape)) encode_tiles<F>(Backend{}, encoded, count, scales);
}

/// The PE that has a tile's first element writes its scale.
template <Format F, class Backend, class In, class Scale>
[[gnu::noinline]] void quantize_part(const TilePatch<In>& tile, Range elements, Scale* stored) {
  elements.end = lesser(elements.end, tile.shape.rows * tile.shape.columns);
  Scale unused;
  quantize_patch<F, Backend>(tile, part_of(tile, elements), 1,
                             elements.begin == 0 ? stored : &unused);
}

/// The part of one band from one cut to another.
template <Format F, class Backend, class In, class Scale>
void quantize_band(const TilePatch<In>& band, TileCut from, TileCut to, Scale* stored) {
  const auto part = [&](size_t tile, Range elements) {
    quantize_part<F, Backend>(band.tiles({tile, tile + 1}), elements, stored + tile);
  };
  if (from.offset != 0) {
    if (from.tile == to.tile) return part(from.tile, {from.offset, to.offset});
    part(from.tile++, {from.offset, ~size_t{0}});
  }
  const size_t longest = band.shape.rows == 1 ? longest_flat_patch : longest_tall_patch;
  const size_t most = lesser(greater(longest / band.tile_columns, 1), most_tiles);
  for (size_t first = from.tile; first < to.tile; first += most) {
    const size_t count = lesser(most, to.tile - first);
    const TilePatch<In> patch = band.tiles({first, first + count});
    quantize_patch<F, Backend>(patch, patch, count, stored + first);
  }
  if (to.offset != 0) part(to.tile, {0, to.offset});
}

/// Tiles that follow each other in memory become one long row, which keeps vectors full. `shape`
/// has its strides.
constexpr void join_tiles(MatrixShape& shape, TileGrid& grid) {
  const bool in_order =
      grid.across == 1 || (grid.tile_rows == 1 && grid.across * grid.tile_columns == shape.columns);
  if (!in_order || shape.value_stride != shape.columns || shape.code_stride != shape.columns)
    return;
  shape = {.rows = 1, .columns = shape.rows * shape.columns};
  grid.tile_columns *= grid.tile_rows;
  grid.across *= grid.down;
  grid.tile_rows = grid.down = 1;
}

template <Format F, class Backend, class In, class Scale>
void quantize_bands(const In* values, uint8_t* codes, Scale* scales, MatrixShape shape,
                    TileGrid grid, Pe pe) {
  join_tiles(shape, grid);
  const TileCut band_start{};
  const TileCut band_end{grid.down - 1, grid.across, 0};
  TileCut from = band_start;
  TileCut to = band_end;
  if (pe.count != 1) {
    const Range mine = share(shape.rows * shape.columns, pe);
    if (mine.size() == 0) return;
    from = cut_before(mine.begin, shape, grid);
    to = cut_before(mine.end, shape, grid);
  }
  const TilePatch<In> whole{values, codes, shape, grid.tile_columns};
  for (size_t band = from.band; band <= to.band; ++band) {
    const Range rows{band * grid.tile_rows, lesser((band + 1) * grid.tile_rows, shape.rows)};
    quantize_band<F, Backend>(whole.slice(rows, {0, shape.columns}),
                              band == from.band ? from : band_start,
                              band == to.band ? to : band_end, scales + (band * grid.across));
  }
}

template <Format F, class Backend, class In, class Scale>
Status quantize_tiled(const In* values, uint8_t* codes, Scale* scales, const MatrixShape& shape,
                      TileShape tile, Pe pe) {
  static_assert(spec_of(Scaling::tiled).formats.has(F),
                "mxkit: tiles with float scales take an FP8 format or int8");
  static_assert(supports_value<In>, "mxkit: the input must be mxkit::Bf16, mxkit::Fp16 or float");
  static_assert(supports_value<Scale>, "mxkit: scales must be mxkit::Bf16, mxkit::Fp16 or float");
  static_assert(QuantizesTiles<Backend, In, F, Scale>);
  Status status = check_call(shape, F, pe, values, codes);
  if (status != Status::ok || is_empty(shape)) return status;
  const TileGrid grid(tile, shape.rows, shape.columns);
  if (scales == nullptr ||
      (has_narrow_sizes && !fits_memory(grid.down, grid.across, sizeof(Scale))))
    return Status::bad_option;
  status = check_apart<2>([&]() MXKIT_DETAIL_INLINED {
    return Regions{codes_at(codes, shape, F), array_at(scales, grid.down * grid.across),
                   values_at(values, shape, sizeof(In))};
  });
  if (status != Status::ok) return status;
  with_nearest_even(
      [&] { quantize_bands<F, Backend>(values, codes, scales, with_strides(shape, F), grid, pe); });
  return Status::ok;
}

}  // namespace mxkit::detail
