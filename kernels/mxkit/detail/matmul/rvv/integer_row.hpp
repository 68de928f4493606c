/// RVV back end: short k-blocks of 4-bit weights, summed in integers.
///
/// A weight is at most 12 steps and a byte of A at most 128, so 16 products fit 16 bits. Every sum
/// of a k-block is then a whole number below 2^24, which fp32 holds too: the order does not matter.
#pragma once

#include "mxkit/detail/matmul/rvv/row_steps.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// The fused loop is built only for the usual type of B's scales at each length.
template <size_t Length>
inline constexpr ScaleType fused_scale_type = Length == k_step ? ScaleType::e4m3 : ScaleType::e8m0;

/// The sums of `sum_integer_k_block`, at a width that has no table.
template <size_t Length, int Digits, int W, class Rows, class Sums>
MXKIT_DETAIL_INLINE void sum_without_table(Format format, uint8_t* room, Rows& rows,
                                           const std::int8_t* a, size_t vl, Sums& even, Sums& odd,
                                           Sums& high_even, Sums& high_odd) {
  even = odd = high_even = high_odd = I16<W>::undefined();
  add_decoded_step<Digits, true, W>(decode_nibble_step<W>(format, room, rows, vl), a, vl, even, odd,
                                    high_even, high_odd);
  if constexpr (Length != k_step) {
    add_decoded_step<Digits, false, W>(decode_nibble_step<W>(format, room, rows, vl),
                                       a + (Digits * k_step), vl, even, odd, high_even, high_odd);
  }
  if constexpr (Digits == 1) {
    even = add(even, high_even, vl);
    odd = add(odd, high_odd, vl);
  }
}

inline constexpr size_t not_moderate = SIZE_MAX;

/// Adds the slice's k-blocks for one row whose elements have so many `Digits`, up to one with a
/// misfit, and returns the number of that one. `Fused` is for moderate scales of A, and B's of
/// the `fused_scale_type`. If those turn out `not_moderate`, it adds nothing.
template <size_t Length, int Digits, bool Fused, int W, class Rows>
MXKIT_DETAIL_LOOP size_t add_integer_k_blocks(const Slice<W>& slice, Rows rows) {
  const size_t vl = slice.vl;
  constexpr bool checks_b = Fused && fused_scale_type<Length> == ScaleType::e8m0;
  const size_t end = slice.k_blocks.end;
  const float unit = slice.recipe->method.unit;
  const std::int8_t* a = slice.target->a->integers + (Digits * slice.element());
  const uint8_t* misfits = slice.target->a->notes + (Digits == 2 ? slice.element() / 8 : 0);
  float* const totals = slice.target->sums.totals + slice.sum();
  const Format format = slice.recipe->b_format;
  [[maybe_unused]] uint8_t* const room = slice.recipe->nibble_room;
  [[maybe_unused]] const auto table = load_nibble_table<W>(format);
  auto farthest = U8<W>::splat(0, vl);
  auto total = F32<W>::load(totals, vl);
  Scales<W> scales(slice);
  size_t k_block = slice.k_blocks.begin;
  for (; k_block != end;
       ++k_block, a += Digits * Length, rows.end_k_block(), scales.next_k_block()) {
    if constexpr (Digits == 2) {
      std::conditional_t<Length == k_step, uint16_t, uint32_t> bits = 0;
      __builtin_memcpy(&bits, __builtin_assume_aligned(misfits, sizeof bits), sizeof bits);
      if (bits != 0) break;
      misfits += sizeof bits;
    }
    typename I16<W>::Type even;
    typename I16<W>::Type odd;
    typename I16<W>::Type high_even;
    typename I16<W>::Type high_odd;
    typename U16<W>::Type doubled;
    if constexpr (looks_up_nibbles<W>) {
      sum_integer_k_block<Length, Digits, checks_b>(rows, table, a, scales, vl, even, odd,
                                                    high_even, high_odd, farthest, doubled);
    } else {
      sum_without_table<Length, Digits, W>(format, room, rows, a, vl, even, odd, high_even,
                                           high_odd);
      if constexpr (checks_b) {
        const auto bytes = scales.bytes_of_b(vl);
        note_scales(farthest, bytes, vl);
        doubled = doubled_halves(bytes, vl);
      }
    }
    auto whole = add_signed(even, odd, vl);
    if constexpr (Digits == 2) {
      whole = mul_add_signed(mul_add_signed(whole, 256, high_even, vl), 256, high_odd, vl);
    }
    const auto of_b = checks_b ? from_doubled_halves(doubled, vl)
                      : Fused  ? e4m3_values(scales.bytes_of_b(vl), vl)
                               : scales.of_b(vl);
    const auto sum = __riscv_vfcvt_f(whole, vl);
    total = Fused ? __riscv_vfmacc_tu(total, fmul(sum, scales.of_a() * unit, vl), of_b, vl)
                  : fadd(total, scaled(fmul(sum, unit, vl), scales.of_a(), of_b, vl), vl);
  }
  if (checks_b && !were_moderate(farthest, vl)) return not_moderate;
  store(totals, total, vl);
  return k_block;
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
