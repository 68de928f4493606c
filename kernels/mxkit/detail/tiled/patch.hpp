/// What a back end of the float-scaled quantiser gets at once.
#pragma once

#include "mxkit/detail/partition.hpp"

namespace mxkit::detail {

/// Tiles that lie side by side, of which the last may be narrower; or a part of one tile.
template <class In>
struct TilePatch {
  const In* values;
  uint8_t* codes;
  MatrixShape shape;  ///< Neither stride is 0, unless there is one row.
  size_t tile_columns;

  [[nodiscard]] constexpr TilePatch slice(Range rows, Range columns) const {
    return {values + (rows.begin * shape.value_stride) + columns.begin,
            codes + (rows.begin * shape.code_stride) + columns.begin,
            {rows.size(), columns.size(), shape.value_stride, shape.code_stride},
            tile_columns};
  }

  [[nodiscard]] constexpr TilePatch tiles(Range which) const {
    return slice({0, shape.rows},
                 {which.begin * tile_columns, lesser(which.end * tile_columns, shape.columns)});
  }
};

/// A patch has at most so many tiles.
inline constexpr size_t most_tiles = 128;
/// A patch of several tiles has at most so many columns, if it has one row and if it has more. It
/// is read twice, and should still be in a cache the second time.
inline constexpr size_t longest_flat_patch = 4096;
inline constexpr size_t longest_tall_patch = 256;

}  // namespace mxkit::detail
