/// RVV back end: integer sums for many rows of A, over weights that are decoded once.
#pragma once

#include "mxkit/detail/matmul/rvv/integer_row.hpp"

namespace mxkit::detail::rvv {

/// For each k-block, the tile has a row of weights for each k, and then the scales.
template <int W>
size_t tile_k_block_bytes(size_t length) {
  return (length + sizeof(float)) * tile_row_bytes<W>();
}

/// Fills the tile with the slice's k-blocks, and returns whether their scales are moderate.
template <int W, class Rows>
MXKIT_DETAIL_LOOP bool fill_integer_tile(const Slice<W>& slice, Rows rows, std::int8_t* tile) {
  const size_t vl = slice.vl;
  const size_t length = slice.chunk->length;
  const size_t pitch = tile_row_bytes<W>();
  Scales<W> scales(slice);
  [[maybe_unused]] const auto table = load_nibble_table<W>(slice.recipe->b_format);
  const bool is_e8m0 = slice.recipe->b_scale_type == ScaleType::e8m0;
  auto farthest = U8<W>::splat(0, vl);
  for (size_t left = slice.k_blocks.size(); left != 0; --left) {
    for (size_t k = 0; k != length; k += k_step) {
      if constexpr (looks_up_nibbles<W>) {
        store_integer_step<W>(rows, table, tile, vl);
      } else {
        NibbleIntegers::with<W>(*slice.recipe, vl, [&](auto read) {
          MXKIT_DETAIL_CALL read(
              rows, [&](size_t, auto... steps) { ((store(tile, steps, vl), tile += pitch), ...); });
        });
      }
    }
    const auto bytes = scales.bytes_of_b(vl);
    if (is_e8m0) note_scales(farthest, bytes, vl);
    store(reinterpret_cast<float*>(tile), is_e8m0 ? e8m0_values(bytes, vl) : e4m3_values(bytes, vl),
          vl);
    tile += sizeof(float) * pitch;
    rows.end_k_block();
    scales.next_k_block();
  }
  return were_moderate(farthest, vl);
}

/// Adds one k-block of the tile for so many rows, and moves `tile` on. Row `i` has its bytes at
/// `a + i * tile_pitch_bytes` and its scale at `a_scales[i]`.
///
/// An out-of-order core needs about twelve sums in flight, which with the scaling fills the
/// registers. Compilers spill there, and lose a third. Up to six rows sum even and odd k apart.
template <size_t Length, size_t Rows, int W>
MXKIT_DETAIL_INLINE void add_integer_tile_k_block(const std::int8_t*& tile, const std::int8_t* a,
                                                  const float* a_scales, float unit, bool moderate,
                                                  float* totals, size_t vl) {
  constexpr bool split = Rows <= 6;
  static_assert(split || (Length == k_step && Rows <= 11));
  asm volatile(R"(
    .macro for_row op, k, b, row, registers:vararg
      .if \row < %[rows]
        \op \k, \b, \row, \registers
      .endif
    .endm
    .macro each_row op, k=0, b=v0
      .if %[split]
        # row, scalar, sum, odd sum, wide sum, total; then the last row's scalar and wide sum
        for_row \op, \k, \b, 0, t0, v8, v10, v4, v28, t0, v4
        for_row \op, \k, \b, 1, t1, v12, v14, v8, v28, t0, v4
        for_row \op, \k, \b, 2, t2, v16, v18, v12, v28, t1, v8
        for_row \op, \k, \b, 3, t3, v20, v22, v16, v28, t2, v12
        for_row \op, \k, \b, 4, t4, v24, v26, v20, v28, t3, v16
        for_row \op, \k, \b, 5, t5, v28, v30, v24, v28, t4, v20
      .else
        for_row \op, \k, \b, 0, t0, v30, v30, v28, v4, t0, v28
        for_row \op, \k, \b, 1, t1, v8, v8, v4, v28, t0, v28
        for_row \op, \k, \b, 2, t2, v10, v10, v8, v28, t1, v4
        for_row \op, \k, \b, 3, t3, v12, v12, v4, v28, t2, v8
        for_row \op, \k, \b, 4, t4, v14, v14, v8, v28, t3, v4
        for_row \op, \k, \b, 5, t5, v16, v16, v4, v28, t4, v8
        for_row \op, \k, \b, 6, t6, v18, v18, v8, v28, t5, v4
        for_row \op, \k, \b, 7, a7, v20, v20, v4, v28, t6, v8
        for_row \op, \k, \b, 8, a6, v22, v22, v8, v28, a7, v4
        for_row \op, \k, \b, 9, a5, v24, v24, v4, v28, a6, v8
        for_row \op, \k, \b, 10, a4, v26, v26, v8, v28, a5, v4
      .endif
    .endm

    # The row's scale follows its last byte.
    .macro load_a k, b, row, x, rest:vararg
      .if \k < %[length]
        lb \x, \row * %[pitch] + \k - 1024(%[a])
      .else
        flw ft\row, \row * 4(%[a_scales])
      .endif
    .endm
    .macro add_product k, b, row, x, even, odd, rest:vararg
      .if \k == 0
        vwmul.vx \even, \b, \x
      .elseif \k == 1 && %[split]
        vwmul.vx \odd, \b, \x
      .elseif \k & 1
        vwmacc.vx \odd, \x, \b
      .else
        vwmacc.vx \even, \x, \b
      .endif
      load_a (\k + 1), \b, \row, \x
    .endm
    .macro load_two even, odd
      .if %[whole]
        vl2r.v \even, (%[tile]); add %[tile], %[tile], %[two_rows]
      .else
        vle8.v \even, (%[tile]); addi %[tile], %[tile], 32
        vle8.v \odd, (%[tile]); addi %[tile], %[tile], 32
      .endif
    .endm
    .macro add_two k, even, odd, next_even, next_odd
      each_row add_product, \k, \even
      .if \k + 2 < %[length]
        load_two \next_even, \next_odd
      .endif
      each_row add_product, (\k + 1), \odd
    .endm
    .macro find_total k, b, row, x, rest:vararg
      addi \x, %[totals], \row * 128
    .endm
    .macro join k, b, row, x, even, odd, wide, rest:vararg
      vwadd.vv \wide, \even, \odd
    .endm
    .macro convert sum, wide
      .if %[split]
        vfcvt.f.x.v \wide, \wide
      .else
        vsetvli zero, zero, %[e16]; vfwcvt.f.x.v \wide, \sum
        vsetvli zero, zero, %[e32]
      .endif
    .endm
    # A row is stored while the next one is scaled, unless that needs its registers.
    .macro add_fused k, b, row, x, sum, odd, wide, total, last_x, last_wide
      .set .Lmxkit_waits, \row != 0 && (%[split] || \row != 1)
      .if \row != 0 && !.Lmxkit_waits
        vse32.v \last_wide, (\last_x)
      .endif
      fmul.s ft\row, ft\row, %[unit]
      .if %[split]
        vle32.v \total, (\x); convert \sum, \wide
      .else
        vsetvli zero, zero, %[e16]; vfwcvt.f.x.v \wide, \sum; vle32.v \total, (\x)
        vsetvli zero, zero, %[e32]
      .endif
      vfmul.vf \wide, \wide, ft\row
      .if .Lmxkit_waits
        vse32.v \last_wide, (\last_x)
      .endif
      vfmadd.vv \wide, v0, \total
      .if \row == %[rows] - 1
        vse32.v \wide, (\x)
      .endif
    .endm
    .macro add_rounding k, b, row, x, sum, odd, wide, total, rest:vararg
      convert \sum, \wide
      vfmul.vf \wide, \wide, %[unit]; vfmul.vf \total, v0, ft\row; vfmul.vv \wide, \wide, \total
      vle32.v \total, (\x); vfadd.vv \total, \total, \wide; vse32.v \total, (\x)
    .endm

    vsetvli zero, %[vl], %[e8]
    load_two v0, v1
    each_row load_a
    .irp k, 0, 4, 8, 12, 16, 20, 24, 28
      .if \k < %[length]
        add_two \k, v0, v1, v2, v3; add_two (\k + 2), v2, v3, v0, v1
      .endif
    .endr
    .if %[whole]
      vl4r.v v0, (%[tile])
    .else
      vle32.v v0, (%[tile])
    .endif
    .if %[split]
      vsetvli zero, zero, %[e16]
      each_row join
    .endif
    vsetvli zero, zero, %[e32]
    each_row find_total
    bnez %[moderate], 1f
    each_row add_rounding
    j 2f
1:  each_row add_fused
2:
    .irp name, for_row, each_row, load_a, add_product, load_two, add_two, find_total, join, convert, add_fused, add_rounding
      .purgem \name
    .endr
  )"
               : [tile] "+&r"(tile)
               : [a] "r"(a + 1024), [a_scales] "r"(a_scales), [totals] "r"(totals), [vl] "r"(vl),
                 [whole] "i"(W == m2 ? 1 : 0), [two_rows] "r"(2 * tile_row_bytes<W>()),
                 MXKIT_DETAIL_VTYPES, [moderate] "r"(moderate), [unit] "f"(unit), [rows] "i"(Rows),
                 [length] "i"(Length), [split] "i"(split ? 1 : 0), [pitch] "i"(tile_pitch_bytes)
               : "memory", "t0", "t1", "t2", "t3", "t4", "t5", "t6", "a4", "a5", "a6", "a7", "ft0",
                 "ft1", "ft2", "ft3", "ft4", "ft5", "ft6", "ft7", "ft8", "ft9", "ft10",
                 MXKIT_DETAIL_ALL_VECTORS);
  tile += sizeof(float) * tile_row_bytes<W>();
}

/// Adds the tile's k-blocks for all of the target's rows.
template <size_t Length, int W>
[[gnu::noinline]] void add_integer_tile(const Slice<W>& slice, const std::int8_t* tile,
                                        bool moderate) {
  const Target& target = *slice.target;
  const size_t vl = slice.vl;
  const size_t k_blocks = slice.k_blocks.size();
  const size_t k_block_stride = target.k_block_stride;
  const float unit = slice.recipe->method.unit;
  const std::int8_t* const bytes = target.a->integers + slice.element();
  const float* const scales = target.scales + (slice.k_blocks.begin * k_block_stride);
  float* const totals = target.sums.totals + slice.column;
  const auto add = [&](auto height, size_t row) {
    const std::int8_t* rest = tile;
    const std::int8_t* a = bytes + (row * tile_pitch_bytes);
    const float* a_scales = scales + row;
    for (size_t left = k_blocks; left != 0; --left, a += Length, a_scales += k_block_stride)
      add_integer_tile_k_block<Length, height(), W>(rest, a, a_scales, unit, moderate,
                                                    totals + (row * panel_width), vl);
  };
  if constexpr (Length == k_step) {
    in_heights<11, 10, 4, 2, 1>(target.rows, add);
  } else {
    in_heights<6, 4, 2, 1>(target.rows, add);
  }
}

}  // namespace mxkit::detail::rvv
