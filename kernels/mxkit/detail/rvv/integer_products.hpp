/// RVV back end: short parts of 4-bit weights, summed in integers.
///
/// A weight is at most 12 steps and a byte of A at most 128, so 16 products fit 16 bits. Every sum
/// of a part is then a whole number below 2^24, which fp32 holds too: the order does not matter.
#pragma once

#include "mxkit/detail/rvv/part_sums.hpp"
#include "mxkit/detail/rvv/row_steps.hpp"

namespace mxkit::detail::rvv {

/// Scales are *moderate* from 2^-50 to 2^50. A product of two such is normal, and so is that times
/// a part. It is also exact, as a part of one digit has at most 16 bits and a scale 4. So the
/// multiplications may go in any order, and the last may be fused with the sum.
MXKIT_DETAIL_INLINE auto moderation_rank(FloatRow::Type scales, size_t vl) {
  return sub(view<uint32_t>(scales), bits_of(0x1p-50F), vl);
}
inline constexpr uint32_t last_moderate_rank = bits_of(0x1p50F) - bits_of(0x1p-50F);

/// Every NVFP4 scale is moderate, or 0 or NaN, which do no harm.
inline bool has_moderate_a(const Slice& slice) {
  if (slice.recipe->a_scaling != Scaling::mx) return true;
  const Target& target = *slice.target;
  const size_t count = ((slice.parts.end - 1) * target.a->grain_stride) + target.rows;
  bool moderate = true;
  for_each_slice(count, [&](size_t first, size_t vl) {
    const auto ranks = moderation_rank(FloatRow::load(target.scales + first, vl), vl);
    if (any(above(ranks, last_moderate_rank, vl), vl)) moderate = false;
  });
  return moderate;
}

/// Adds the slice's parts for one row whose elements have so many `Digits`, up to one with a
/// misfit, and returns the number of that one. `Fused` is for one digit under moderate scales.
template <size_t Length, int Digits, bool Fused, class Rows>
[[gnu::noinline]] size_t add_integer_parts(const Slice& slice, Rows rows) {
  const size_t vl = slice.vl;
  const size_t end = slice.parts.end;
  const float unit = slice.recipe->method.unit;
  const std::int8_t* a = slice.target->a->integers + (Digits * slice.element());
  const uint8_t* misfits = slice.target->a->misfits + (Digits == 2 ? slice.element() / 8 : 0);
  float* const totals = slice.target->sums.totals + slice.sum();
  const auto table = IntegerRow::load(nibble_steps(slice.recipe->b_format), 16);
  auto total = FloatRow::load(totals, vl);
  Scales scales(slice);
  size_t part = slice.parts.begin;
  for (; part != end; ++part, a += Digits * Length, rows.end_part(), scales.next_part()) {
    if constexpr (Digits == 2) {
      std::conditional_t<Length == k_step, uint16_t, uint32_t> bits = 0;
      __builtin_memcpy(&bits, __builtin_assume_aligned(misfits, sizeof bits), sizeof bits);
      if (bits != 0) break;
      misfits += sizeof bits;
    }
    auto even = Vec<std::int16_t, m2>::undefined();
    auto odd = even;
    auto high_even = even;
    auto high_odd = even;
    add_integer_step<true, Digits>(rows, table, a, vl, even, odd, high_even, high_odd);
    if constexpr (Length != k_step) {
      add_integer_step<false, Digits>(rows, table, a + (Digits * k_step), vl, even, odd, high_even,
                                      high_odd);
    }
    const auto of_b = scales.of_b(vl);
    auto whole = add_signed(even, odd, vl);
    if constexpr (Digits == 2) {
      whole = mul_add_signed(mul_add_signed(whole, 256, high_even, vl), 256, high_odd, vl);
    }
    const auto sum = __riscv_vfcvt_f(whole, vl);
    total = Fused ? fmul_add(total, fmul(sum, scales.of_a(0) * unit, vl), of_b, vl)
                  : fadd(total, scaled(fmul(sum, unit, vl), scales.of_a(0), of_b, vl), vl);
  }
  store(totals, total, vl);
  return part;
}

}  // namespace mxkit::detail::rvv
