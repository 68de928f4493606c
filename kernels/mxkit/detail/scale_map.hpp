/// Where each scale byte lives, for every layout.
#pragma once

#include "mxkit/detail/partition.hpp"

namespace mxkit::detail {

/// Scale bytes at `offset`, `offset + stride`, ...: at most `length` of them.
struct ScaleRun {
  size_t offset;
  size_t stride;
  size_t length;
};

/// A tensor [pre, length, post] has one line of blocks for each of its `pre * post` positions.
/// Line `p * post + c` belongs to position (p, c).
class ScaleMap {
 public:
  constexpr ScaleMap(ScaleLayout layout, size_t pre, size_t blocks, size_t post)
      : layout_(layout),
        post_(post),
        post_stride_(post),
        lines_(pre * post),
        blocks_(blocks),
        padded_lines_(tiled() ? round_up(lines_, 128) : lines_),
        padded_blocks_(layout == ScaleLayout::dense ? blocks : round_up(blocks, tiled() ? 4 : 2)) {}

  [[nodiscard]] constexpr size_t lines() const { return lines_; }
  [[nodiscard]] constexpr size_t blocks() const { return blocks_; }
  [[nodiscard]] constexpr size_t padded_lines() const { return padded_lines_; }
  [[nodiscard]] constexpr size_t padded_blocks() const { return padded_blocks_; }
  [[nodiscard]] constexpr size_t bytes() const { return padded_lines_ * padded_blocks_; }
  [[nodiscard]] constexpr bool is_swizzled() const { return layout_ == ScaleLayout::swizzled; }
  /// Whether a tail tensor's lines follow each other without padding.
  [[nodiscard]] constexpr bool is_dense() const {
    return !is_swizzled() && padded_blocks_ == blocks_;
  }

  /// The map of a slice, for reading, with the rows of a larger tensor's scales: `stride` blocks
  /// to a line, or if `of_lines`, `stride` lines to a block.
  [[nodiscard]] constexpr ScaleMap with_stride(size_t stride, bool of_lines) const {
    ScaleMap map = *this;
    (of_lines ? map.post_stride_ : map.padded_blocks_) = stride;
    return map;
  }

  /// The map of a swizzled tensor's lines from this one on.
  [[nodiscard]] constexpr ScaleMap from_line(size_t line) const {
    ScaleMap map = *this;
    map.first_line_ = line;
    return map;
  }

  /// One block of consecutive lines.
  [[nodiscard]] constexpr ScaleRun across_lines(size_t line, size_t block) const {
    if (layout_ == ScaleLayout::swizzled)
      return {swizzle(line, block), 16, 32 - ((first_line_ + line) % 32)};
    if (post_stride_ == 1)
      return {(line * padded_blocks_) + block, padded_blocks_, padded_lines_ - line};
    const size_t column = line % post_;
    const size_t plane = line / post_ * post_stride_ * padded_blocks_;
    if (layout_ == ScaleLayout::interleaved) {
      return {plane + ((((block / 2) * post_stride_) + column) * 2) + (block % 2), 2,
              post_ - column};
    }
    return {plane + (block * post_stride_) + column, 1, post_ - column};
  }

  /// Consecutive blocks of one line. Where lines follow each other without padding, the run carries
  /// on into the next ones.
  [[nodiscard]] MXKIT_DETAIL_INLINE constexpr ScaleRun along_line(size_t line, size_t block) const {
    if (layout_ == ScaleLayout::swizzled) {
      return {swizzle(line, block), 1, lesser(4 - (block % 4), blocks_ - block)};
    }
    if (post_stride_ != 1) {
      const size_t offset = across_lines(line, block).offset;
      if (layout_ != ScaleLayout::interleaved) return {offset, post_stride_, blocks_ - block};
      return {offset, 1, lesser(2 - (block % 2), blocks_ - block)};
    }
    const size_t offset = (line * padded_blocks_) + block;
    return {offset, 1, padded_blocks_ == blocks_ ? bytes() - offset : blocks_ - block};
  }

 private:
  [[nodiscard]] constexpr bool tiled() const {
    return layout_ == ScaleLayout::swizzled || layout_ == ScaleLayout::padded;
  }
  [[nodiscard]] constexpr size_t swizzle(size_t line, size_t block) const {
    line += first_line_;
    const size_t tile = ((line / 128) * (padded_blocks_ / 4)) + (block / 4);
    return (tile * 512) + ((line % 32) * 16) + ((line % 128) / 32 * 4) + (block % 4);
  }

  ScaleLayout layout_;
  size_t post_;
  size_t post_stride_;
  size_t lines_;
  size_t blocks_;
  size_t padded_lines_;
  size_t padded_blocks_;
  size_t first_line_ = 0;
};

/// Calls `visit(run, done)` on the runs that hold one block of `count` lines from `line` on.
template <class Visit>
inline void runs_across_lines(const ScaleMap& map, size_t line, size_t block, size_t count,
                              Visit visit) {
  for (size_t done = 0; done < count;) {
    ScaleRun run = map.across_lines(line + done, block);
    run.length = lesser(run.length, count - done);
    visit(run, done);
    done += run.length;
  }
}

/// Visits `count` blocks in row-major order, whose numbers run on into following lines.
/// `visit(run, first, step)` gets a run that holds every `step`th of them from `first` on.
template <class Visit>
inline void runs_along_lines(const ScaleMap& map, size_t line, size_t block, size_t count,
                             Visit visit) {
  const size_t blocks = map.blocks();
  if (block >= blocks) {
    line += block / blocks;
    block %= blocks;
  }
  // Across many short lines the runs are fewer, which repays their strides.
  constexpr size_t few = 8;
  const bool across = blocks <= few && count >= few * blocks;
  for (size_t done = 0; done < (across ? blocks : count);) {
    size_t taken = 1;
    if (across) {
      runs_across_lines(
          map, line, block, ceil_div(count - done, blocks),
          [&](const ScaleRun& run, size_t lines) { visit(run, done + (lines * blocks), blocks); });
    } else {
      ScaleRun run = map.along_line(line, block);
      run.length = taken = lesser(run.length, count - done);
      visit(run, done, size_t{1});
    }
    done += taken;
    block += taken;
    if (block == blocks) {
      block = 0;
      ++line;
    }
  }
}

/// It stands apart from its caller so that a kernel has only one copy of it.
template <class Backend>
void scatter_scales(Backend backend, const ScaleMap& map, uint8_t* scales, size_t line,
                    size_t block, const uint8_t* found, size_t count) {
  runs_along_lines(map, line, block, count, [&](const ScaleRun& run, size_t first, size_t step) {
    copy_bytes(backend, scales + run.offset, run.stride, found + first, step, run.length);
  });
}

/// Writes the scales of up to `Most` blocks in row-major order, which `find(to)` puts side by side.
template <size_t Most, class Backend, class Find>
MXKIT_DETAIL_INLINE void write_scales_along(Backend backend, const ScaleMap& map, uint8_t* scales,
                                            size_t line, size_t block, size_t count, Find find) {
  uint8_t found[Most];
  find(map.is_dense() ? scales + (line * map.blocks()) + block : found);
  if (!map.is_dense()) scatter_scales(backend, map, scales, line, block, found, count);
}

/// The scales of blocks in row-major order, side by side: where they are, or else copied to `room`.
template <class Backend>
inline const uint8_t* read_scales_along(Backend backend, const ScaleMap& map, const uint8_t* scales,
                                        size_t line, size_t block, size_t count, uint8_t* room) {
  if (map.is_dense()) return scales + (line * map.blocks()) + block;
  runs_along_lines(map, line, block, count, [&](const ScaleRun& run, size_t first, size_t step) {
    copy_bytes(backend, room + first, step, scales + run.offset, run.stride, run.length);
  });
  return room;
}

template <class Backend>
inline void write_scales_across(Backend backend, const ScaleMap& map, uint8_t* scales, size_t line,
                                size_t block, const uint8_t* found, size_t count) {
  runs_across_lines(map, line, block, count, [&](const ScaleRun& run, size_t done) {
    copy_bytes(backend, scales + run.offset, run.stride, found + done, 1, run.length);
  });
}

/// Writes a row of `found` for each of a tail tensor's `lines`, as its scales from `block` on.
template <class Backend>
void write_scale_rows(Backend backend, const ScaleMap& map, uint8_t* scales, Range lines,
                      size_t block, ByteRows<const uint8_t> found) {
  for (size_t done = 0; done < found.length;) {
    const size_t length =
        lesser(map.along_line(lines.begin, block + done).length, found.length - done);
    runs_across_lines(
        map, lines.begin, block + done, lines.size(), [&](const ScaleRun& run, size_t line) {
          copy_rows(backend, {scales + run.offset, run.stride, length},
                    {found.first + (line * found.stride) + done, found.stride, length}, run.length);
        });
    done += length;
  }
}

/// Gives each of those lines the scales of its tiles, which are `width` wide and start at the
/// column `first`. `found` has a scale for each of `columns` columns, and is overwritten.
template <class Backend>
void write_tile_scales(Backend backend, const ScaleMap& map, uint8_t* scales, Range lines,
                       size_t first, size_t width, uint8_t* found, size_t columns) {
  const size_t tiles = ceil_div(columns, width);
  copy_bytes(backend, found, 1, found, width, tiles);
  write_scale_rows(backend, map, scales, lines, first / width, {found, 0, tiles});
}

/// Zeroes the PE's share of the padding.
template <class Backend>
inline void write_padding(Backend backend, const ScaleMap& map, uint8_t* scales, Pe pe) {
  const auto zero = [&](const ScaleRun& run, size_t) {
    zero_bytes(backend, scales + run.offset, run.stride, run.length);
  };
  const Range lines = share(map.lines(), pe);
  for (size_t block = map.blocks(); block < map.padded_blocks(); ++block) {
    runs_across_lines(map, lines.begin, block, lines.size(), zero);
  }
  if (map.padded_lines() == map.lines()) return;
  const Range extra = share(map.padded_lines() - map.lines(), pe);
  if (!map.is_swizzled()) {
    return zero_bytes(backend, scales + ((map.lines() + extra.begin) * map.padded_blocks()), 1,
                      extra.size() * map.padded_blocks());
  }
  for (size_t block = 0; block < map.padded_blocks(); ++block) {
    runs_across_lines(map, map.lines() + extra.begin, block, extra.size(), zero);
  }
}

}  // namespace mxkit::detail
