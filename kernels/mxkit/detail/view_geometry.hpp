/// Where a quantised tensor's scales are, whatever its scheme.
#pragma once

#include "mxkit/detail/scale_map.hpp"
#include "mxkit/detail/scalings.hpp"
#include "mxkit/detail/tile_grid.hpp"

namespace mxkit::detail {

/// `count / block_size`. The usual sizes are shifts: beside a small matmul, dividing is slow.
constexpr size_t whole_blocks(size_t count, size_t block_size) {
  if (block_size == block_unit) return count / block_unit;
  return block_size == short_block ? count / short_block : count / block_size;
}
constexpr size_t blocks_in(size_t count, size_t block_size) {
  return whole_blocks(count + block_size - 1, block_size);
}

MXKIT_DETAIL_INLINE constexpr ScaleMap scale_map(CodeShape shape, size_t block_size,
                                                 ScaleLayout layout) {
  const NonTailShape sizes = shape.nontail();
  const bool nontail = shape.is_nontail();
  return {layout, nontail ? sizes.outer : sizes.length,
          blocks_in(nontail ? sizes.length : sizes.columns, block_size),
          nontail ? sizes.inner * sizes.columns : 1};
}

/// Whether a row of the view's scales holds one block of many lines, and not the blocks of one.
constexpr bool scale_rows_cross_lines(const QuantizedView& view) {
  return view.shape.is_nontail() && layout_of(view.scheme) != ScaleLayout::swizzled;
}

/// For a view that has block scales.
MXKIT_DETAIL_INLINE constexpr ScaleMap scale_map(const QuantizedView& view) {
  const ScaleMap own = scale_map(view.shape, block_size_of(view.scheme), layout_of(view.scheme));
  if (view.scale_stride == 0) return own;
  return own.with_stride(view.scale_stride, scale_rows_cross_lines(view));
}

/// For a checked view with block scales and a stride. Swizzled scales come in tiles of four blocks.
constexpr bool valid_scale_stride(const QuantizedView& view) {
  const NonTailShape sizes = view.shape.nontail();
  if (scale_rows_cross_lines(view)) return view.scale_stride >= sizes.inner * sizes.columns;
  const bool whole_tiles =
      layout_of(view.scheme) != ScaleLayout::swizzled || view.scale_stride % 4 == 0;
  return whole_tiles && view.scale_stride >= scale_map(view).blocks();
}

/// For a view that has tiles.
constexpr TileGrid tile_grid(const QuantizedView& view) {
  const MatrixShape shape = view.shape.matrix();
  return {view.scheme.tile, shape.rows, shape.columns, view.scale_stride};
}

}  // namespace mxkit::detail
