/// Where a `QuantizedView`'s scales are and what they mean, whatever its scheme.
#pragma once

#include "mxkit/detail/code_tables.hpp"
#include "mxkit/detail/nvfp4_geometry.hpp"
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

constexpr const CodeTable& scale_table_of(Scaling scaling) {
  return scaling == Scaling::nvfp4 ? code_table<Format::e4m3> : e8m0_table;
}

/// For a view that has block scales.
constexpr ScaleMap scale_map(const QuantizedView& view) {
  const ScaleLayout layout = layout_of(view.scheme);
  const size_t block = block_size_of(view.scheme);
  const NonTailShape sizes = view.shape.nontail();
  if (!view.shape.is_nontail()) return {layout, sizes.length, ceil_div(sizes.columns, block), 1};
  return {layout, sizes.outer, ceil_div(sizes.length, block), sizes.inner * sizes.columns};
}

}  // namespace mxkit::detail
