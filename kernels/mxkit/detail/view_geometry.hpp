/// Where a `QuantizedView`'s scales are and what they mean, whatever its scheme.
#pragma once

#include "mxkit/detail/code_tables.hpp"
#include "mxkit/detail/nvfp4/tensor_scale.hpp"
#include "mxkit/quantized_view.hpp"

namespace mxkit::detail {

constexpr ScaleLayout layout_of(const Scheme& scheme) {
  return scheme.scale_layout.value_or(scheme.scaling == Scaling::nvfp4 ? Nvfp4Options{}.scale_layout
                                                                       : MxOptions{}.scale_layout);
}

/// 0 without block scales.
constexpr size_t block_size_of(const Scheme& scheme) {
  if (scheme.scaling == Scaling::tensor) return 0;
  return scheme.scaling == Scaling::mx ? scheme.block_size : nvfp4_block;
}

/// `count / block_size`. The usual sizes are shifts: beside a small product, dividing is slow.
constexpr size_t whole_blocks(size_t count, size_t block_size) {
  if (block_size == 32) return count / 32;
  return block_size == nvfp4_block ? count / nvfp4_block : count / block_size;
}
constexpr size_t blocks_in(size_t count, size_t block_size) {
  return whole_blocks(count + block_size - 1, block_size);
}

constexpr const CodeTable& scale_table_of(Scaling scaling) {
  return scaling == Scaling::nvfp4 ? code_table<Format::e4m3> : e8m0_table;
}

/// Whether a row of the view's scales holds one block of many lines, and not the blocks of one.
constexpr bool scale_rows_cross_lines(const QuantizedView& view) {
  return view.shape.is_nontail() && layout_of(view.scheme) != ScaleLayout::swizzled;
}

/// For a view that has block scales.
MXKIT_DETAIL_INLINE constexpr ScaleMap scale_map(const QuantizedView& view) {
  const ScaleLayout layout = layout_of(view.scheme);
  const size_t block = block_size_of(view.scheme);
  const NonTailShape sizes = view.shape.nontail();
  const ScaleMap own = view.shape.is_nontail()
                           ? ScaleMap(layout, sizes.outer, blocks_in(sizes.length, block),
                                      sizes.inner * sizes.columns)
                           : ScaleMap(layout, sizes.length, blocks_in(sizes.columns, block), 1);
  if (view.scale_stride == 0) return own;
  return own.with_stride(view.scale_stride, scale_rows_cross_lines(view));
}

/// For a view with a checked scheme and a stride. Swizzled scales come in tiles of four blocks.
constexpr bool valid_scale_stride(const QuantizedView& view) {
  if (view.scheme.scaling == Scaling::tensor) return true;
  const NonTailShape sizes = view.shape.nontail();
  if (scale_rows_cross_lines(view)) return view.scale_stride >= sizes.inner * sizes.columns;
  const bool whole_tiles =
      layout_of(view.scheme) != ScaleLayout::swizzled || view.scale_stride % 4 == 0;
  return whole_tiles && view.scale_stride >= scale_map(view).blocks();
}

}  // namespace mxkit::detail
