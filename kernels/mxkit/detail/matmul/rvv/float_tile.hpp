/// RVV back end: fp32 sums for many rows of A, over weights that are decoded once.
#pragma once

#include "mxkit/detail/matmul/rvv/float_row.hpp"

namespace mxkit::detail::rvv {

/// Fills the tile with the slice's k-blocks, and returns whether the step got them right. Each
/// k-block is a row of `panel_width` for each k, and then one of scales.
template <class Step, int W, class Rows>
[[gnu::noinline]] bool fill_float_tile(const Slice<W>& slice, Rows rows, float* tile) {
  const size_t vl = slice.vl;
  const size_t length = slice.chunk->length;
  const bool finishes = slice.chunk->finishes;
  Scales<W> scales(slice);
  bool right = false;
  Step::template with<W>(*slice.recipe, vl, [&](auto step, auto all_right) {
    for (size_t left = slice.k_blocks.end; left != 0;
         --left, rows.end_k_block(), scales.next_k_block()) {
      for (size_t k = 0; k != length; k += k_step) MXKIT_DETAIL_CALL step(rows, tile);
      if (finishes) store_rows(tile, vl, scales.of_b(vl));
    }
    MXKIT_DETAIL_CALL right = all_right();
  });
  return right;
}

/// Adds `length` products from the tile for so many rows, and moves `tile` and `a` on. Rows of A
/// are `tile_pitch_bytes` apart. The sums start from those at `resumed`, or afresh if that is null.
/// With `a_scales`, they are scaled and added to `sums`; without, they are stored there.
///
/// Six sums and two rows of B fill the registers, where compilers spill. A fresh sum starts as its
/// first product: only the sign of a zero can differ, and adding it to the total loses that.
template <size_t Rows, int W>
MXKIT_DETAIL_INLINE void add_float_tile_k_block(const float*& tile, const float*& a, size_t length,
                                                const float* resumed, const float* a_scales,
                                                size_t scale_stride, float* sums, size_t vl) {
  static_assert(Rows <= 6 && k_step == 16 && panel_width == 32);
  asm volatile(R"(
    .macro for_row op, k, b, row, registers:vararg
      .if \row < %[rows]
        \op \k, \b, \row, \registers
      .endif
    .endm
    .macro each_row op, k=0, b=v0
      # row, its sum and that one's address; then the last row's
      for_row \op, \k, \b, 0, v8, t0, v8, t0
      for_row \op, \k, \b, 1, v12, t1, v8, t0
      for_row \op, \k, \b, 2, v16, t2, v12, t1
      for_row \op, \k, \b, 3, v20, t3, v16, t2
      for_row \op, \k, \b, 4, v24, t4, v20, t3
      for_row \op, \k, \b, 5, v28, t5, v24, t4
    .endm
    .macro find_sum first, b, row, sum, at, rest:vararg
      addi \at, \first, 128 * \row
    .endm
    .macro next_a k, b, row, rest:vararg
      flw ft\row, \row * %[pitch] + 4 * (\k + 1)(%[a])
    .endm
    # B's next row loads beside the first two multiply-adds, so no scalar work comes between those.
    .macro load_next k, row
      .if \row == 0 && (\k & 1)
        vle32.v v0, (%[tile])
      .elseif \row == 0
        vle32.v v4, (%[tile])
      .else
        next_a \k, v0, \row
      .endif
      .if \row == %[rows] - 1
        next_a \k, v0, 0; addi %[tile], %[tile], 128
      .endif
    .endm
    .macro start k, b, row, sum, rest:vararg
      vfmul.vf \sum, \b, ft\row; load_next \k, \row
    .endm
    .macro add_next k, b, row, sum, rest:vararg
      vfmacc.vf \sum, ft\row, \b; load_next \k, \row
    .endm
    .macro add_only k, b, row, sum, rest:vararg
      vfmacc.vf \sum, ft\row, \b
    .endm
    .macro resume k, b, row, sum, at, last, rest:vararg
      vle32.v \sum, (\at)
      .irp before, 0, 1, 2, 3, 4
        .if \before + 1 == \row
          vfmacc.vf \last, ft\before, \b
        .endif
      .endr
      .if \row == %[rows] - 1
        vle32.v v4, (%[tile]); vfmacc.vf \sum, ft\row, \b; addi %[tile], %[tile], 128
      .endif
    .endm
    .macro store_last row, sum, at, last, last_at, middle
      .if \row != 0
        vse32.v \last, (\last_at)
      .endif
      \middle
      .if \row == %[rows] - 1
        vse32.v \sum, (\at)
      .endif
    .endm
    .macro add_and_keep k, b, row, sum, at, last, last_at
      store_last \row, \sum, \at, \last, \last_at, "vfmacc.vf \sum, ft\row, \b"
    .endm
    .macro load_scale k, b, row, rest:vararg
      flw ft\row, (t6); add t6, t6, %[scale_stride]
    .endm
    .macro finish k, b, row, sum, at, last, last_at
      vfmul.vf v4, v0, ft\row; vfmul.vv \sum, \sum, v4; vle32.v v4, (\at)
      store_last \row, \sum, \at, \last, \last_at, "vfadd.vv \sum, v4, \sum"
    .endm

    vsetvli zero, %[vl], %[e32]
    each_row next_a, -1
    vle32.v v0, (%[tile]); addi %[tile], %[tile], 128
    bnez %[resumed], 1f
    each_row start
    j 3f
1:  each_row find_sum, %[resumed]
    each_row resume
    each_row next_a, 0
    j 3f
2:  each_row add_next, 15, v4
    addi %[a], %[a], 64
    each_row add_next
3:  .irp k, 1, 3, 5, 7, 9, 11, 13
      each_row add_next, \k, v4
      each_row add_next, (\k + 1), v0
    .endr
    bne %[a], %[last_step], 2b
    addi %[a], %[a], 64
    each_row find_sum, %[sums]
    bnez %[a_scales], 4f
    each_row add_and_keep, 15, v4
    j 5f
4:  vle32.v v0, (%[tile])
    each_row add_only, 15, v4
    addi %[tile], %[tile], 128; mv t6, %[a_scales]
    each_row load_scale
    each_row finish
5:  .irp name, for_row, each_row, find_sum, next_a, load_next, start, add_next, add_only, resume, store_last, add_and_keep, load_scale, finish
      .purgem \name
    .endr
  )"
               : [tile] "+&r"(tile), [a] "+&r"(a)
               : [last_step] "r"(a + length - k_step), [a_scales] "r"(a_scales),
                 [scale_stride] "r"(scale_stride * sizeof(float)), [resumed] "r"(resumed),
                 [sums] "r"(sums), [vl] "r"(vl),
                 MXKIT_DETAIL_VTYPES, [rows] "i"(Rows), [pitch] "i"(tile_pitch_bytes)
               : "memory", "t0", "t1", "t2", "t3", "t4", "t5", "t6", "ft0", "ft1", "ft2", "ft3",
                 "ft4", "ft5", MXKIT_DETAIL_ALL_VECTORS);
}

/// Adds the tile's k-blocks for all of the target's rows.
template <int W>
[[gnu::noinline]] void add_float_tile(const Slice<W>& slice, const float* tile) {
  const Chunk chunk = *slice.chunk;
  const Target target = *slice.target;
  const size_t row_stride = target.a->row_stride;
  const size_t k_block_stride = target.k_block_stride;
  const size_t vl = slice.vl;
  const float* const floats = target.a->floats + target.element;
  const float* const kept = target.sums.partial + slice.column;
  float* const sums = (chunk.finishes ? target.sums.totals : target.sums.partial) + slice.column;
  in_heights<6, 4, 3, 1>(target.rows, [&](auto height, size_t row) {
    const float* rest = tile;
    const float* a = floats + (row * tile_pitch_bytes / sizeof(float));
    const float* a_scales = target.scales + (row * row_stride);
    for (size_t left = chunk.k_blocks; left != 0; --left, a_scales += k_block_stride) {
      add_float_tile_k_block<height(), W>(
          rest, a, chunk.length, chunk.resumes ? kept + (row * panel_width) : nullptr,
          chunk.finishes ? a_scales : nullptr, row_stride, sums + (row * panel_width), vl);
    }
  });
}

}  // namespace mxkit::detail::rvv
