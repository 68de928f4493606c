/// Where the bytes of a GGUF block are, as it is stored and in a panel.
#pragma once

#include "mxkit/detail/pack/layout.hpp"

namespace mxkit::detail {

/// A GGUF block is the scale bytes of some of the scaling's own blocks, its runs, and then their
/// codes. It takes as many rows of a panel as it has bytes.
struct GgufBlock {
  size_t runs = 0;       ///< 0 for a scaling that GGUF lacks.
  size_t run_bytes = 0;  ///< Of codes.

  [[nodiscard]] constexpr size_t bytes() const { return runs * (1 + run_bytes); }
  [[nodiscard]] constexpr size_t weights() const { return runs * 2 * run_bytes; }
  [[nodiscard]] constexpr bool divides(size_t k) const { return runs != 0 && k % weights() == 0; }
  [[nodiscard]] constexpr size_t row_bytes(size_t k) const {
    return divides(k) ? k / weights() * bytes() : 0;
  }
};

constexpr GgufBlock gguf_block_of(Scaling scaling) {
  if (scaling == Scaling::mx) return {.runs = 1, .run_bytes = 16};
  return scaling == Scaling::nvfp4 ? GgufBlock{.runs = 4, .run_bytes = 8} : GgufBlock{};
}

constexpr bool has_gguf_blocks(const Scheme& scheme) {
  return scheme.format == Format::e2m1 &&
         block_size_of(scheme) == 2 * gguf_block_of(scheme.scaling).run_bytes;
}

/// Lane i's pair j is the byte at `first + i * lane_stride + j * next`, and the one `apart` later.
template <class Byte>
struct BytePairs {
  Byte* first;
  size_t lane_stride;
  size_t next;
  size_t apart;
};

/// One GGUF block in each lane, as it is stored.
template <class Byte>
struct StoredBlocks {
  Byte* first;
  size_t lane_stride;

  [[nodiscard]] constexpr Byte* scale(GgufBlock, size_t run) const { return first + run; }
  /// A pair is two neighbours.
  [[nodiscard]] constexpr BytePairs<Byte> codes(GgufBlock block, size_t run) const {
    return {first + block.runs + (run * block.run_bytes), lane_stride, 2, 1};
  }
};

/// The same in a panel.
template <class Byte>
struct PanelBlocks {
  Byte* first;
  size_t lane_stride;

  [[nodiscard]] constexpr Byte* scale(GgufBlock block, size_t run) const {
    return first + (run * (1 + block.run_bytes) * panel_width);
  }
  /// A pair is a byte of each half of the run.
  [[nodiscard]] constexpr BytePairs<Byte> codes(GgufBlock block, size_t run) const {
    return {scale(block, run) + panel_width, lane_stride, panel_width,
            block.run_bytes / 2 * panel_width};
  }
};

/// From `StoredBlocks` to `PanelBlocks`, or back. Either way, the low nibbles of a pair make the
/// first byte of the other side's pair, and the high nibbles its second.
template <class Backend, class To, class From>
void move_blocks(Backend backend, GgufBlock block, const To& to, const From& from, size_t lanes) {
  for (size_t run = 0; run < block.runs; ++run) {
    copy_lanes(backend, to.scale(block, run), to.lane_stride, from.scale(block, run),
               from.lane_stride, lanes);
    regroup_nibbles(backend, to.codes(block, run), from.codes(block, run), block.run_bytes / 2,
                    lanes);
  }
}

}  // namespace mxkit::detail
