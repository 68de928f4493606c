/// How matmul reads float scales by tile: as fp32, one for each line and k-block.
#pragma once

#include "mxkit/detail/matmul/recipe.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// The scales of a checked operand that has tiles.
template <class Backend>
class TileReader {
 public:
  template <class View>
  explicit TileReader(const View& view) : scales_(view.tile_scales), grid_(grid_of(view)) {}

  [[nodiscard]] bool share_tiles(Range lines) const {
    return (lines.begin % grid_.tile_rows) + lines.size() <= grid_.tile_rows;
  }

  /// Those of some lines at one k, side by side.
  [[gnu::noinline]] void across(Range lines, size_t k, float* to) const {
    size_t index = grid_.index(lines.begin, k);
    if (grid_.tile_rows == 1) return widen(index, grid_.stride, lines.size(), to, 1);
    size_t in_tile = grid_.tile_rows - (lines.begin % grid_.tile_rows);
    for (size_t done = 0; done < lines.size(); index += grid_.stride) {
      const size_t count = lesser(in_tile, lines.size() - done);
      fill_floats(Backend{}, to + done, count, tile_scale(scales_, index));
      done += count;
      in_tile = grid_.tile_rows;
    }
  }

  /// Those of `count` tiles along a line from `k` on, `stride` apart.
  void along(size_t line, size_t k, size_t count, float* to, size_t stride) const {
    widen(grid_.index(line, k), 1, count, to, stride);
  }

 private:
  [[gnu::noinline]] void widen(size_t index, size_t step, size_t count, float* to,
                               size_t stride) const {
    with_floats(scales_, [&](const auto* floats) {
      widen_span(Backend{}, floats + index, step, count, to, stride);
    });
  }

  TileScales scales_;
  TileGrid grid_;
};

/// Gives each chunk of B its scales, in a buffer that the next chunk reuses. That holds a scale for
/// each of many k-blocks if the panel lies in one row of tiles, and else for each column of one.
template <class Backend>
class ChunkTileScales {
 public:
  /// It may make the chunk shorter.
  template <class View>
  [[gnu::noinline]] void find(const View& b, const Sizes& sizes, size_t column, size_t k,
                              Chunk& chunk) {
    if (!chunk.finishes) return;
    const TileReader<Backend> reader(b);
    const Range lines{column, column + chunk.columns};
    const bool has_own_scales = sizes.b_block == sizes.k_block;
    if (has_own_scales && reader.share_tiles(lines)) {
      chunk.k_blocks = lesser(chunk.k_blocks, panel_width);
      chunk.scales = {floats_, 0, sizeof(float)};
      return reader.along(column, k, chunk.k_blocks, floats_, 1);
    }
    if (has_own_scales) chunk.k_blocks = 1;
    chunk.scales = {floats_};
    reader.across(lines, k, floats_);
  }

 private:
  float floats_[panel_width];
};

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
