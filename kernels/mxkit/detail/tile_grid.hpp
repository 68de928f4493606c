/// Where the float scale of each tile of a matrix is.
#pragma once

#include "mxkit/detail/scalar/elements.hpp"
#include "mxkit/quantized_view.hpp"

namespace mxkit::detail {

struct TileGrid {
  /// A tile's size, cut to the matrix. Neither is 0.
  size_t tile_rows;
  size_t tile_columns;
  /// How many tiles lie along each axis.
  size_t down;
  size_t across;
  size_t stride;  ///< Scales from one row of tiles to the next.

  /// A `scale_stride` of 0 means that rows of scales follow each other.
  constexpr TileGrid(TileShape tile, size_t rows, size_t columns, size_t scale_stride = 0)
      : tile_rows(within(tile.rows, rows)),
        tile_columns(within(tile.columns, columns)),
        down(ceil_div(rows, tile_rows)),
        across(ceil_div(columns, tile_columns)),
        stride(scale_stride == 0 ? across : scale_stride) {}

  /// Which scale an element has.
  [[nodiscard]] constexpr size_t index(size_t row, size_t column) const {
    return (row / tile_rows * stride) + (column / tile_columns);
  }

 private:
  static constexpr size_t within(size_t size, size_t length) {
    return size == 0 || size > length ? greater(length, 1) : size;
  }
};

/// Returns `body(the scales, as a pointer to their own type)`.
template <class Body>
MXKIT_DETAIL_INLINE decltype(auto) with_floats(const TileScales& scales, Body body) {
  if (scales.type() == TileScales::Type::bf16) return body(static_cast<const Bf16*>(scales.data()));
  if (scales.type() == TileScales::Type::fp16) return body(static_cast<const Fp16*>(scales.data()));
  return body(static_cast<const float*>(scales.data()));
}

inline float tile_scale(const TileScales& scales, size_t index) {
  return with_floats(scales, [=](const auto* floats) { return scalar::widen(floats[index]); });
}

}  // namespace mxkit::detail
