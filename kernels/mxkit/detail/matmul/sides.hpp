/// How matmul reads each kind of operand: it decodes patches of A, and finds chunks of B.
#pragma once

#include "mxkit/detail/matmul/tile_scales.hpp"
#include "mxkit/detail/pack/loop.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// Some lines of A over some k, which start on a `span_unit`, and where they go in `Prepared`.
struct Patch {
  Range lines;
  Range ks;
  size_t element;
  float* scales;
};

/// Decodes A's scale bytes, as a `TileReader` does its floats.
template <class Backend>
struct ScaleByteReader {
  const StoredOperand& from;
  const CodeTable& table;

  MXKIT_DETAIL_INLINE void across(Range lines, size_t k, float* to) const {
    runs_across_lines(from.map, lines.begin, whole_blocks(k, from.block), lines.size(),
                      [&](const ScaleRun& run, size_t done) {
                        decode_span(Backend{}, table, from.scales + run.offset, run.stride,
                                    run.length, to + done, 1);
                      });
  }

  MXKIT_DETAIL_INLINE void along(size_t line, size_t k, size_t count, float* to,
                                 size_t stride) const {
    const size_t first = whole_blocks(k, from.block);
    for (size_t done = 0; done < count;) {
      const ScaleRun run = from.map.along_line(line, first + done);
      const size_t length = lesser(run.length, count - done);
      decode_span(Backend{}, table, from.scales + run.offset, run.stride, length,
                  to + (done * stride), stride);
      done += length;
    }
  }
};

/// A's side prepares patches.
template <class Backend, class P, class A>
class SideA;

template <class Backend, class P, class In>
class SideA<Backend, P, ValueView<In>> {
 public:
  MXKIT_DETAIL_INLINE SideA(const ValueView<In>& a, const Sizes&)
      : values_(a.values), stride_(greater(a.shape.value_stride, k_of(a))), k_(k_of(a)) {}

  /// Padding is -0, which changes no sum: +0 would change a sum of -0.
  MXKIT_DETAIL_INLINE void prepare(const MatmulRecipe& recipe, const Patch& patch,
                                   const Prepared& to) const {
    const Range ks = patch.ks;
    const size_t count = lesser(ks.end, k_) - ks.begin;
    float* floats = to.floats + patch.element;
    for (size_t line = patch.lines.begin; line < patch.lines.end; ++line, floats += to.pitch) {
      prepare_values(Backend{}, recipe, values_ + (line * stride_) + ks.begin, count, floats);
      fill_floats(Backend{}, floats + count, ks.size() - count, -0.0F);
    }
  }

 private:
  const In* values_;
  size_t stride_;
  size_t k_;
};

template <class Backend, class P>
class SideA<Backend, P, QuantizedView> {
 public:
  MXKIT_DETAIL_INLINE SideA(const QuantizedView& a, const Sizes& sizes)
      : view_(a), from_(a), block_(sizes.a_block), grain_log2_(sizes.grain_log2()) {}

  MXKIT_DETAIL_INLINE void prepare(const MatmulRecipe& recipe, const Patch& patch,
                                   const Prepared& to) const {
    prepare_codes(Backend{}, P{}, recipe, from_.codes, patch.lines, patch.ks, to, patch.element);
    if (block_ == 0) return;
    if constexpr (P::linked.a_may_have_tiles) {
      if (from_.block == 0)
        return prepare_scales(TileReader<Backend>(view_), patch, to.grain_stride);
    }
    prepare_scales(ScaleByteReader<Backend>{from_, scale_table_of<P::a>(recipe.a_scale_type)},
                   patch, to.grain_stride);
  }

 private:
  /// It takes a grain of every line at a time, or with few lines and short blocks, a line at a
  /// time. A block of 32 has two grains if B's blocks are of 16: the second may lie beyond k, but
  /// has room.
  template <class Reader>
  MXKIT_DETAIL_INLINE void prepare_scales(const Reader& reader, const Patch& patch,
                                          size_t grain_stride) const {
    const size_t lines = patch.lines.size();
    const size_t grains = ((patch.ks.size() - 1) >> grain_log2_) + 1;
    if (lines > grains || block_ > span_unit) {
      for (size_t grain = 0; grain < grains; ++grain) {
        reader.across(patch.lines, patch.ks.begin + (grain << grain_log2_),
                      patch.scales + (grain * grain_stride));
      }
      return;
    }
    const size_t repeats = block_ >> grain_log2_;
    for (size_t line = 0; line < lines; ++line) {
      for (size_t grain = 0; grain < repeats; ++grain) {
        reader.along(patch.lines.begin + line, patch.ks.begin, blocks_in(patch.ks.size(), block_),
                     patch.scales + line + (grain * grain_stride), repeats * grain_stride);
      }
    }
  }

  const QuantizedView& view_;
  StoredOperand from_;
  size_t block_;
  int grain_log2_;
};

/// Room to pack a chunk of stored weights.
struct CodeBuffer {
  uint8_t* rows;
  size_t bytes;
};

/// B's side fills in where a chunk's codes and scale bytes are. It may make the chunk shorter.
template <class Backend, class B>
class SideB;

template <class Backend>
class SideB<Backend, PackedView> {
 public:
  MXKIT_DETAIL_INLINE SideB(const PackedView& b, const Sizes& sizes, CodeBuffer)
      : map_(b.scheme, b.k),
        bytes_(b.bytes),
        block_(block_size_of(b.scheme)),
        scale_each_k_block_(block_ != 0 && block_ == sizes.k_block) {}

  /// The most k that a chunk from `k` on may have.
  [[nodiscard]] size_t reach(size_t) const { return SIZE_MAX; }

  void find(size_t column, size_t k, Chunk& chunk) const {
    const size_t block = block_ == 0 ? 0 : whole_blocks(k, block_);
    chunk.codes = bytes_ + map_.codes_at(column, block, k);
    if (block_ == 0) return;
    chunk.gap = scale_each_k_block_ ? panel_width : 0;
    chunk.scales = {bytes_ + map_.scales_at(column, block), 1,
                    scale_each_k_block_ ? map_.block_bytes() : 0};
  }

 private:
  PanelMap map_;
  const uint8_t* bytes_;
  size_t block_;
  bool scale_each_k_block_;
};

/// Stored weights are read in place where the back end can, and otherwise packed chunk by chunk.
template <class Backend>
class SideB<Backend, QuantizedView> {
 public:
  MXKIT_DETAIL_INLINE SideB(const QuantizedView& b, const Sizes& sizes, CodeBuffer buffer)
      : from_(b), scale_each_k_block_(from_.block == sizes.k_block), buffer_(buffer) {
    if (!from_.codes.nontail && reads_lines(Backend{}, from_.codes))
      in_place_ = sizes.k == from_.codes.k ? sizes.k : from_.codes.k / span_unit * span_unit;
  }

  [[nodiscard]] size_t reach(size_t k) const {
    return k < in_place_ ? in_place_ - k
                         : (buffer_.bytes / panel_width) << (from_.codes.nibbles ? 1 : 0);
  }

  void find(size_t column, size_t k, Chunk& chunk) const {
    if (from_.block != 0) {
      const size_t block = whole_blocks(k, from_.block);
      const ScaleRun run = from_.map.along_line(column, block);
      if (scale_each_k_block_) chunk.k_blocks = lesser(chunk.k_blocks, run.length);
      chunk.scales = {from_.scales + run.offset, from_.map.across_lines(column, block).stride,
                      scale_each_k_block_ ? run.stride : 0};
    }
    if (k < in_place_) {
      chunk.codes = from_.codes.codes + (column * from_.codes.stride) + from_.codes.bytes(k);
      chunk.line_stride = from_.codes.stride;
    } else {
      chunk.codes = buffer_.rows;
      pack_codes(Backend{}, from_.codes, column, Range{k, k + (chunk.k_blocks * chunk.length)},
                 buffer_.rows);
    }
  }

 private:
  StoredOperand from_;
  bool scale_each_k_block_;
  CodeBuffer buffer_;
  size_t in_place_ = 0;  ///< The k up to which the lines are read where they are.
};

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
