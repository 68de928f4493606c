/// RVV back end: the steps that take B's codes straight from memory, in assembly.
///
/// On an in-order core the compiler's order costs them up to 70%: it groups the loads, and
/// separates instructions that share a `vsetvli`. Here a packed row is loaded while the last is
/// decoded. Those that take a table are for a width that `looks_up_nibbles`.
#pragma once

#include "mxkit/detail/matmul/rvv/scales.hpp"

/// Both put four rows in v8 to v11, as `StoredRows` and `PackedRows` do: `stored_rows` all at once,
/// and `packed_row` one by one. Each is empty for the other kind.
#define MXKIT_DETAIL_WITH_ROWS(step)                \
  ".macro stored_rows\n"                            \
  ".if %[stored]\n"                                 \
  "  vsetvli zero, %[vl], %[e16]\n"                 \
  "  vlse32.v v16, (%[b]), %[stride]\n"             \
  "  addi %[b], %[b], 4\n"                          \
  "  vnsrl.wi v20, v16, 0; vnsrl.wi v22, v16, 16\n" \
  "  vsetvli zero, zero, %[e8]\n"                   \
  "  vnsrl.wi v8, v20, 0; vnsrl.wi v9, v20, 8\n"    \
  "  vnsrl.wi v10, v22, 0; vnsrl.wi v11, v22, 8\n"  \
  ".endif\n"                                        \
  ".endm\n"                                         \
  ".macro packed_row row, wanted=1\n"               \
  ".if !%[stored] && \\wanted\n"                    \
  "  vle8.v \\row, (%[b]); addi %[b], %[b], 32\n"   \
  ".endif\n"                                        \
  ".endm\n"                                         \
  "vsetvli zero, %[vl], %[e8]\n" step ".purgem stored_rows; .purgem packed_row"
#define MXKIT_DETAIL_ROW_INPUTS                                                                    \
  [stored] "i"(std::is_same_v<Rows, StoredRows> ? 1 : 0), [stride] "r"(rows.stride), [vl] "r"(vl), \
      MXKIT_DETAIL_VTYPES

namespace mxkit::detail::rvv {

static_assert(k_step == 16 && panel_width == 32, "the assembly has these as numbers");

/// Sums a k-block of 4-bit weights times bytes of A. Even and odd k are summed apart, or each
/// multiply-add would wait for the last. With two `Digits`, A's bytes alternate between the low
/// sums and the high ones; with one, the high ones mean nothing.
///
/// If it `TakesScales`, it also does `note_scales` and `doubled_halves` on B's scale bytes, a step
/// beside each of the last rows, where none waits for the one before.
template <size_t Length, int Digits, bool TakesScales, int W, class Rows, class Sums>
MXKIT_DETAIL_INLINE void sum_integer_k_block(Rows& rows, typename I8<W>::Type table,
                                             const std::int8_t* a, const Scales<W>& scales,
                                             size_t vl, Sums& even, Sums& odd, Sums& high_even,
                                             Sums& high_odd, typename U8<W>::Type& farthest,
                                             typename U16<W>::Type& doubled) {
  asm volatile(
      MXKIT_DETAIL_WITH_ROWS(R"(
    .macro add_product sum, of_a, of_b, k
      .if \k == 0
        vwmul.vx \sum, \of_b, \of_a
      .else
        vwmacc.vx \sum, \of_a, \of_b
      .endif
    .endm
    .macro take_scales left
      .if \left == 8
        bne %[line_stride], %[one], 1f
        vle8.v v16, (%[scales])
        j 2f
1:      vlse8.v v16, (%[scales]), %[line_stride]
2:
      .elseif \left == 4
        vsub.vx v17, v16, %[lowest]; vwmulu.vx %[doubled], v16, %[half]
      .elseif \left == 2
        vmaxu.vv %[farthest], %[farthest], v17; vwmaccu.vx %[doubled], %[half], v16
      .endif
    .endm
    .macro add_row row, next, k
      vand.vi v12, \row, 15
      vsrl.vi v13, \row, 4
      lb t0, \k * %[digits](%[a])
      lb t1, (\k + 1) * %[digits](%[a])
      vrgather.vv v14, %[table], v12
      packed_row \next, (\k + 2 != %[length])
      vrgather.vv v15, %[table], v13
      .if %[takes_scales]
        take_scales (%[length] - \k)
      .endif
      .if %[digits] == 2
        lb t2, \k * 2 + 1(%[a])
        lb t3, \k * 2 + 3(%[a])
      .endif
      add_product %[even], t0, v14, \k
      add_product %[odd], t1, v15, \k
      .if %[digits] == 2
        add_product %[high_even], t2, v14, \k
        add_product %[high_odd], t3, v15, \k
      .endif
    .endm
    packed_row v8
    .irp k, 0, 8, 16, 24
      .if \k < %[length]
        stored_rows
        add_row v8, v9, \k; add_row v9, v10, (\k + 2)
        add_row v10, v11, (\k + 4); add_row v11, v8, (\k + 6)
      .endif
    .endr
    .purgem add_product; .purgem take_scales; .purgem add_row
  )")
      : [b] "+&r"(rows.next), [even] "=&vr"(even), [odd] "=&vr"(odd), [high_even] "=&vr"(high_even),
        [high_odd] "=&vr"(high_odd), [farthest] "+&vr"(farthest), [doubled] "=&vr"(doubled)
      : MXKIT_DETAIL_ROW_INPUTS, [table] "vr"(table), [a] "r"(a), [length] "i"(Length),
        [takes_scales] "i"(TakesScales ? 1 : 0), [scales] "r"(scales.first_of_b()),
        [line_stride] "r"(scales.line_stride()), [one] "r"(1), [half] "r"(128),
        [lowest] "r"(f32_bias - moderate_exponent), [digits] "i"(Digits)
      : "memory", "vl", "vtype", "t0", "t1", "t2", "t3", "v8", "v9", "v10", "v11", "v12", "v13",
        "v14", "v15", "v16", "v17", "v18", "v19", "v20", "v21", "v22", "v23");
}

/// Adds a decoded step times bytes of A to the same sums, or if it `Starts` them, sets them. With
/// one digit the high sums take half of the products, so that four are in flight.
template <int Digits, bool Starts, int W, class Sums>
MXKIT_DETAIL_INLINE void add_decoded_step(DecodedStep step, const std::int8_t* a, size_t vl,
                                          Sums& even, Sums& odd, Sums& high_even, Sums& high_odd) {
  asm volatile(R"(
    .macro add_weights sum, of_b, of_a, is_first
      .if %[starts] && \is_first
        vwmul.vx \sum, \of_b, \of_a
      .else
        vwmacc.vx \sum, \of_a, \of_b
      .endif
    .endm
    .macro load_pair of_even, of_odd
      vle8.v \of_even, (%[even_rows]); add %[even_rows], %[even_rows], %[vl]
      vle8.v \of_odd, (%[odd_rows]); add %[odd_rows], %[odd_rows], %[vl]
    .endm
    .macro add_pair of_even, of_odd, next_even, next_odd, k
      .set .Lmxkit_low, %[digits] == 2 || (\k & 2) == 0
      .set .Lmxkit_high, %[digits] == 2 || (\k & 2) != 0
      .if .Lmxkit_low
        lb t0, \k * %[digits](%[a]); lb t1, (\k + 1) * %[digits](%[a])
      .endif
      .if .Lmxkit_high
        lb t2, (\k + 1) * %[digits] - 1(%[a]); lb t3, (\k + 2) * %[digits] - 1(%[a])
      .endif
      .if \k != 14
        load_pair \next_even, \next_odd
      .endif
      .if .Lmxkit_low
        add_weights %[even], \of_even, t0, (\k == 0)
        add_weights %[odd], \of_odd, t1, (\k == 0)
      .endif
      .if .Lmxkit_high
        add_weights %[high_even], \of_even, t2, (\k == 4 - 2 * %[digits])
        add_weights %[high_odd], \of_odd, t3, (\k == 4 - 2 * %[digits])
      .endif
    .endm
    vsetvli zero, %[vl], %[e8]
    load_pair v8, v9
    .irp k, 0, 4, 8, 12
      add_pair v8, v9, v10, v11, \k; add_pair v10, v11, v8, v9, (\k + 2)
    .endr
    .purgem add_weights; .purgem load_pair; .purgem add_pair
  )"
               : [even_rows] "+&r"(step.even), [odd_rows] "+&r"(step.odd), [even] "+&vr"(even),
                 [odd] "+&vr"(odd), [high_even] "+&vr"(high_even), [high_odd] "+&vr"(high_odd)
               : [a] "r"(a), [vl] "r"(vl), [digits] "i"(Digits), [starts] "i"(Starts ? 1 : 0),
                 MXKIT_DETAIL_VTYPES
               : "memory", "vl", "vtype", "t0", "t1", "t2", "t3", "v8", "v9", "v10", "v11");
}

/// At m2 a row of an integer tile is a whole register. Those load in pairs, which halves the
/// address arithmetic that stalls an in-order core.
template <int W>
size_t tile_row_bytes() {
  return W == m2 ? U8<W>::lanes() : panel_width;
}

/// Writes 4-bit weights as signed bytes, a row of the tile for each k, and moves `to` on.
template <int W, class Rows>
MXKIT_DETAIL_INLINE void store_integer_step(Rows& rows, typename I8<W>::Type table,
                                            std::int8_t*& to, size_t vl) {
  asm volatile(MXKIT_DETAIL_WITH_ROWS(R"(
    .macro store_pair first, second
      .if %[whole]
        vs2r.v \first, (%[to]); add %[to], %[to], %[two_rows]
      .else
        vse8.v \first, (%[to]); addi %[to], %[to], 32
        vse8.v \second, (%[to]); addi %[to], %[to], 32
      .endif
    .endm
    .macro decode_row row, next, low, high, last_low, last_high, k
      vand.vi v12, \row, 15; vsrl.vi v13, \row, 4
      vrgather.vv \low, %[table], v12; packed_row \next, (\k != 14)
      vrgather.vv \high, %[table], v13
      .if \k != 0
        store_pair \last_low, \last_high
      .endif
    .endm
    packed_row v8
    .irp k, 0, 8
      stored_rows
      decode_row v8, v9, v14, v15, v24, v25, \k; decode_row v9, v10, v24, v25, v14, v15, (\k + 2)
      decode_row v10, v11, v14, v15, v24, v25, (\k + 4); decode_row v11, v8, v24, v25, v14, v15, (\k + 6)
    .endr
    store_pair v24, v25
    .purgem store_pair; .purgem decode_row
  )")
               : [b] "+&r"(rows.next), [to] "+&r"(to)
               : MXKIT_DETAIL_ROW_INPUTS, [table] "vr"(table), [whole] "i"(W == m2 ? 1 : 0),
                 [two_rows] "r"(2 * tile_row_bytes<W>())
               : "memory", MXKIT_DETAIL_UPPER_VECTORS);
}

/// Adds 4-bit weights, in their steps, times floats of A.
template <int W, class Rows>
MXKIT_DETAIL_INLINE void add_nibble_step(Rows& rows, typename I8<W>::Type table, const float* a,
                                         size_t vl, typename F32<W>::Type& sum) {
  asm volatile(MXKIT_DETAIL_WITH_ROWS(R"(
    .macro add_rows one, other, next, after, k
      vand.vi v12, \one, 15; vsrl.vi v13, \one, 4; vand.vi v14, \other, 15; vsrl.vi v15, \other, 4
      vrgather.vv v16, %[table], v12; vrgather.vv v17, %[table], v13
      vrgather.vv v18, %[table], v14; vrgather.vv v19, %[table], v15
      vwcvt.x.x.v v24, v16; vwcvt.x.x.v v26, v17
      vsetvli zero, zero, %[e16]
      vfwcvt.f.x.v v12, v24; vsext.vf2 v28, v18
      packed_row \next, (\k != 12)
      vfwcvt.f.x.v v20, v26; vsext.vf2 v30, v19
      packed_row \after, (\k != 12)
      vfwcvt.f.x.v v24, v28
      flw ft0, \k * 4(%[a]); flw ft1, \k * 4 + 4(%[a])
      vfwcvt.f.x.v v28, v30
      flw ft2, \k * 4 + 8(%[a]); flw ft3, \k * 4 + 12(%[a])
      vsetvli zero, zero, %[e32]
      vfmacc.vf %[sum], ft0, v12; vfmacc.vf %[sum], ft1, v20
      vfmacc.vf %[sum], ft2, v24; vfmacc.vf %[sum], ft3, v28
    .endm
    packed_row v8; packed_row v9
    .irp k, 0, 8
      stored_rows
      add_rows v8, v9, v10, v11, \k
      vsetvli zero, zero, %[e8]
      add_rows v10, v11, v8, v9, (\k + 4)
      .if \k == 0 && !%[stored]
        vsetvli zero, zero, %[e8]
      .endif
    .endr
    .purgem add_rows
  )")
               : [b] "+&r"(rows.next), [sum] "+&vr"(sum)
               : MXKIT_DETAIL_ROW_INPUTS, [table] "vr"(table), [a] "r"(a)
               : "memory", MXKIT_DETAIL_UPPER_VECTORS, "ft0", "ft1", "ft2", "ft3");
}

/// Where a format of 8 or 6 bits has the codes that are not finite.
enum class Specials : uint8_t { on_top, at_80, none_in_six_bits };

/// Takes 8- or 6-bit floats to fp32 by moving their fields. That gives the value over
/// `fields.factor` exactly, subnormals included, and the value itself if it `Restores`. It is wrong
/// for an Inf or a NaN: `most` keeps the largest code as a signed byte, or for `at_80` the
/// smallest, and `most_unsigned` the largest as it is.
///
/// It adds the floats times those at `a` to `sum`, or if it `Stores`, writes them there as rows.
template <Specials S, bool Restores, bool Stores, int W, class Rows>
MXKIT_DETAIL_INLINE void take_fields_step(Rows& rows, const Fields& fields, const float* a,
                                          size_t vl, typename F32<W>::Type& sum,
                                          typename I8<W>::Type& most,
                                          typename U8<W>::Type& most_unsigned) {
  asm volatile(MXKIT_DETAIL_WITH_ROWS(R"(
    .macro widen half, row, next, wanted
      packed_row \next, \wanted
      .if %[specials] == 2
        vsll.vi \row, \row, 2
      .endif
      vwmulsu.vx \half, \row, %[first_shift]
      .if %[specials] == 0
        vmax.vv %[most], %[most], \row; vmaxu.vv %[most_unsigned], %[most_unsigned], \row
      .elseif %[specials] == 1
        vmin.vv %[most], %[most], \row
      .endif
    .endm
    .macro find k, place
      .if %[stores]
        addi t\place, %[a], \k * 128
      .else
        flw ft\place, \k * 4(%[a])
      .endif
    .endm
    .macro use floats, place
      .if %[restores]
        vfmul.vf \floats, \floats, %[factor]
      .endif
      .if %[stores]
        vse32.v \floats, (t\place)
      .else
        vfmacc.vf %[sum], ft\place, \floats
      .endif
    .endm
    # The last of each four waits in v12, to be used beside the next masking.
    .macro take_four k, waiting, next_waiting
      stored_rows
      widen v24, v8, v9, (\k == 0); widen v26, v9, v10, (\k == 0)
      widen v28, v10, v11, (\k == 0); widen v30, v11, v8, 0
      vsetvli zero, zero, %[e16]
      vwmulsu.vx v16, v24, %[second_shift]; packed_row v8, (\k != 12)
      vwmulsu.vx v20, v26, %[second_shift]; packed_row v9, (\k != 12)
      vwmulsu.vx v24, v28, %[second_shift]; packed_row v10, (\k != 12)
      vwmulsu.vx v28, v30, %[second_shift]; packed_row v11, (\k != 12)
      vsetvli zero, zero, %[e32]
      vand.vx v16, v16, %[mask]
      find \k, 0; find (\k + 1), 1; find (\k + 2), 2; find (\k + 3), \next_waiting
      .if \k != 0
        use v12, \waiting
      .endif
      vand.vx v20, v20, %[mask]; use v16, 0
      vand.vx v24, v24, %[mask]; use v20, 1
      vand.vx v12, v28, %[mask]; use v24, 2
      .if \k == 12
        use v12, \next_waiting
      .elseif !%[stored]
        vsetvli zero, zero, %[e8]
      .endif
    .endm
    packed_row v8
    take_four 0, 4, 3; take_four 4, 3, 4; take_four 8, 4, 3; take_four 12, 3, 4
    .purgem widen; .purgem find; .purgem use; .purgem take_four
  )")
               : [b] "+&r"(rows.next), [sum] "+&vr"(sum), [most] "+&vr"(most),
                 [most_unsigned] "+&vr"(most_unsigned)
               : MXKIT_DETAIL_ROW_INPUTS, [a] "r"(a), [specials] "i"(static_cast<int>(S)),
                 [restores] "i"(Restores ? 1 : 0), [stores] "i"(Stores ? 1 : 0),
                 [first_shift] "r"(Fields::first_shift), [second_shift] "r"(fields.second_shift),
                 [mask] "r"(fields.mask), [factor] "f"(fields.factor)
               : "memory", MXKIT_DETAIL_UPPER_VECTORS, "t0", "t1", "t2", "t3", "t4", "ft0", "ft1",
                 "ft2", "ft3", "ft4");
}

}  // namespace mxkit::detail::rvv

#undef MXKIT_DETAIL_WITH_ROWS
#undef MXKIT_DETAIL_ROW_INPUTS
