/// The two sides of a product's walk: preparing pieces of A, and cutting B into chunks.
#pragma once

#include "mxkit/detail/scalar/matmul.hpp"
#if MXKIT_DETAIL_RVV
#include "mxkit/detail/rvv/epilogue.hpp"
#include "mxkit/detail/rvv/matmul_prepare.hpp"
#include "mxkit/detail/rvv/pack.hpp"
#endif

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// A's `prepare(recipe, line, ks, prepared, row, offset)` puts a range of one line, which starts on
/// a `span_unit`, at an offset in a row of `prepared`.
template <class Backend, class P, class A>
class SideA;

template <class Backend, class P, class In>
class SideA<Backend, P, ValueView<In>> {
 public:
  SideA(const ValueView<In>& a, const Sizes&)
      : values_(a.values), stride_(greater(a.shape.value_stride, k_of(a))), k_(k_of(a)) {}

  /// Padding is -0, which changes no sum: +0 would change a sum of -0.
  void prepare(const ProductRecipe& recipe, size_t line, Range ks, const Prepared& to, size_t row,
               size_t offset) const {
    const size_t count = lesser(ks.end, k_) - ks.begin;
    float* floats = to.floats + (row * to.span) + offset;
    prepare_values(Backend{}, recipe, values_ + (line * stride_) + ks.begin, count, floats);
    fill_floats(Backend{}, floats + count, ks.end - ks.begin - count, -0.0F);
  }

 private:
  const In* values_;
  size_t stride_;
  size_t k_;
};

template <class Backend, class P>
class SideA<Backend, P, QuantizedView> {
 public:
  SideA(const QuantizedView& a, const Sizes& sizes)
      : codes_(codes_of(a)),
        map_(scales_of(a)),
        scales_(a.scales),
        block_(block_of(a)),
        grain_log2_(sizes.grain_log2()) {}

  void prepare(const ProductRecipe& recipe, size_t line, Range ks, const Prepared& to, size_t row,
               size_t offset) const {
    prepare_codes(Backend{}, P{}, recipe, codes_, table_of<P::a>(recipe.a_format), line, ks, to,
                  (row * to.span) + offset);
    if (block_ == 0) return;
    prepare_scales(scale_table_of(recipe.a_scaling), line, ks,
                   to.scales + (row * to.scale_stride) + (offset >> grain_log2_));
  }

 private:
  /// A block of several grains repeats its scale.
  void prepare_scales(const CodeTable& table, size_t line, Range ks, float* to) const {
    const size_t repeats = block_ >> grain_log2_;
    const size_t grains = ((ks.end - ks.begin - 1) >> grain_log2_) + 1;
    const size_t first = ks.begin / block_;
    size_t left = repeats - ((ks.begin >> grain_log2_) - (first * repeats));
    for (size_t block = first, done = 0; done < grains;) {
      const ScaleRun run = map_.along_line(line, block);
      if (repeats == 1) {
        const size_t count = lesser(run.length, grains - done);
        decode_span(Backend{}, table, scales_ + run.offset, run.stride, count, to + done, 1);
        done += count;
      } else {
        for (size_t i = 0; i < run.length && done < grains; ++i, left = repeats) {
          const float scale = table.values[scales_[run.offset + (i * run.stride)]];
          for (const size_t end = lesser(done + left, grains); done < end; ++done) to[done] = scale;
        }
      }
      block += run.length;
    }
  }

  StoredCodes codes_;
  ScaleMap map_;
  const uint8_t* scales_;
  size_t block_;
  int grain_log2_;
};

/// Room for one chunk of B.
struct ChunkBuffers {
  float* scales;
  uint8_t* codes;
  size_t code_rows;
};

/// B's `reach(k)` is the most k that a chunk from there may have, and `find(recipe, column, k,
/// chunk)` fills in where its codes are, and decodes its scales if it finishes a part.
template <class Backend, class P, class B>
class SideB;

template <class Backend, class P>
class SideB<Backend, P, PackedView> {
 public:
  SideB(const PackedView& b, const ProductRecipe&, const Sizes& sizes, bool, ChunkBuffers buffers)
      : map_(b.scheme, b.k),
        bytes_(b.bytes),
        block_(block_of(b)),
        block_is_part_(block_ == sizes.part),
        scales_(buffers.scales) {}

  [[nodiscard]] size_t reach(size_t) const { return longest_chunk; }

  void find(const ProductRecipe& recipe, size_t column, size_t k, Chunk& chunk) const {
    const size_t block = block_ == 0 ? 0 : k / block_;
    chunk.codes = bytes_ + map_.codes_at(column, block, k);
    chunk.gap = block_is_part_ ? panel_width : 0;
    if (block_ == 0 || !chunk.finishes) return;
    const ScaleGrid grid{bytes_ + map_.scales_at(column, block), 1,
                         block_is_part_ ? map_.block_bytes() : 0, chunk.parts};
    decode_scales(Backend{}, recipe, grid, chunk.columns, scales_);
  }

 private:
  PanelMap map_;
  const uint8_t* bytes_;
  size_t block_;
  bool block_is_part_;
  float* scales_;
};

/// Stored weights are read in place where the back end can, and otherwise packed chunk by chunk.
template <class Backend, class P>
class SideB<Backend, P, QuantizedView> {
 public:
  SideB(const QuantizedView& b, const ProductRecipe& recipe, const Sizes& sizes, bool direct,
        ChunkBuffers buffers)
      : codes_(codes_of(b)),
        map_(scales_of(b)),
        scales_(b.scales),
        block_(block_of(b)),
        block_is_part_(block_ == sizes.part),
        buffers_(buffers) {
    if (direct && !codes_.nontail && reads_lines(Backend{}, P{}, recipe, codes_))
      in_place_ = sizes.k == codes_.k ? sizes.k : codes_.k / span_unit * span_unit;
  }

  [[nodiscard]] size_t reach(size_t k) const {
    return k < in_place_ ? in_place_ - k : buffers_.code_rows << halving();
  }

  void find(const ProductRecipe& recipe, size_t column, size_t k, Chunk& chunk) const {
    if (k < in_place_) {
      chunk.codes = codes_.codes + (column * codes_.stride) + (k >> halving());
      chunk.line_stride = codes_.stride;
    } else {
      chunk.codes = buffers_.codes;
      pack_codes(Backend{}, codes_, column, Range{k, k + (chunk.parts * chunk.length)},
                 buffers_.codes);
    }
    if (block_ == 0 || !chunk.finishes) return;
    const size_t block = k / block_;
    const size_t line_stride = map_.across_lines(column, block).stride;
    for (size_t done = 0; done < chunk.parts;) {
      const ScaleRun run = map_.along_line(column, block + done);
      const ScaleGrid grid{scales_ + run.offset, line_stride, block_is_part_ ? run.stride : 0,
                           block_is_part_ ? lesser(run.length, chunk.parts - done) : chunk.parts};
      decode_scales(Backend{}, recipe, grid, chunk.columns, buffers_.scales + (done * panel_width));
      done += grid.parts;
    }
  }

 private:
  [[nodiscard]] int halving() const { return codes_.packed ? 1 : 0; }

  StoredCodes codes_;
  ScaleMap map_;
  const uint8_t* scales_;
  size_t block_;
  bool block_is_part_;
  ChunkBuffers buffers_;
  size_t in_place_ = 0;  ///< The k up to which the lines are read where they are.
};

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
