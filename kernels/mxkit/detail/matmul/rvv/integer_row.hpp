/// RVV back end: short k-blocks of 4-bit weights, summed in integers.
///
/// A weight is at most 12 steps and a byte of A at most 128, so 16 products fit 16 bits. Every sum
/// of a k-block is then a whole number below 2^24, which fp32 holds too: the order does not matter.
#pragma once

#include "mxkit/detail/matmul/rvv/row_steps.hpp"
#include "mxkit/detail/matmul/rvv/slice.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// The fused loop is built only for the usual type of B's scales at each length.
template <size_t Length>
inline constexpr ScaleType fused_scale_type = Length == k_step ? ScaleType::e4m3 : ScaleType::e8m0;

/// They are if they allow the fused multiply-add.
inline bool are_fast_scales(Rvv, const MatmulRecipe& recipe, const float* scales, size_t count) {
  if (recipe.method.arithmetic == Arithmetic::floats) return false;
  if (recipe.a_scale_type == ScaleType::e4m3) return true;
  if (recipe.a_scale_type == ScaleType::floats && recipe.b_scale_type != ScaleType::e8m0)
    return false;
  constexpr uint32_t lowest = bits_of(power_of_two(-moderate_exponent));
  const size_t widest = lesser(count, F32<m2>::lanes());
  auto farthest = U32<m2>::splat(0, widest);
  for_each_step(count, F32<m2>::lanes(), [&](size_t first, size_t vl) {
    const auto bits = view<uint32_t>(F32<m2>::load(scales + first, vl));
    farthest = max_keeping_tail(farthest, farthest, sub(bits, lowest, vl), vl);
  });
  return !any(above(farthest, bits_of(power_of_two(moderate_exponent)) - lowest, widest), widest);
}

/// What `sum_integer_k_block` gives, at a width that has no table. With one digit, the high
/// sums take half of the products, so that four are in flight.
template <size_t Length, int Digits, int W, class Rows, class Sums>
MXKIT_DETAIL_INLINE void sum_without_table(const MatmulRecipe& recipe, Rows& rows,
                                           const std::int8_t* a, size_t vl, Sums& even, Sums& odd,
                                           Sums& high_even, Sums& high_odd) {
  even = odd = high_even = high_odd = I16<W>::splat(0, vl);
  const auto add_two = [&](size_t k, auto of_even, auto of_odd) {
    even = mul_add_signed(even, a[Digits * k], of_even, vl);
    odd = mul_add_signed(odd, a[Digits * (k + 1)], of_odd, vl);
    if constexpr (Digits == 2) {
      high_even = mul_add_signed(high_even, a[(2 * k) + 1], of_even, vl);
      high_odd = mul_add_signed(high_odd, a[(2 * k) + 3], of_odd, vl);
    }
  };
  NibbleIntegers::with<W>(recipe, vl, [&](auto read) {
#pragma GCC unroll 1
    for (size_t step = 0; step != Length / k_step; ++step, a += Digits * k_step) {
      MXKIT_DETAIL_CALL read(rows, [&](size_t k, auto first, auto second, auto third, auto fourth) {
        MXKIT_DETAIL_CALL add_two(k, first, second);
        if constexpr (Digits == 2) {
          MXKIT_DETAIL_CALL add_two(k + 2, third, fourth);
        } else {
          high_even = mul_add_signed(high_even, a[k + 2], third, vl);
          high_odd = mul_add_signed(high_odd, a[k + 3], fourth, vl);
        }
      });
    }
  });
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
  const uint8_t* misfits = slice.target->a->misfits + (Digits == 2 ? slice.element() / 8 : 0);
  float* const totals = slice.target->sums.totals + slice.sum();
  [[maybe_unused]] const auto table = load_nibble_table<W>(slice.recipe->b_format);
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
      sum_without_table<Length, Digits, W>(*slice.recipe, rows, a, vl, even, odd, high_even,
                                           high_odd);
      if constexpr (checks_b) {
        const auto bytes = scales.bytes_of_b(vl);
        note_scales(farthest, bytes, vl);
        doubled = doubled_halves(bytes, vl);
      }
    }
    const auto of_b = checks_b ? from_doubled_halves(doubled, vl)
                      : Fused  ? e4m3_values(scales.bytes_of_b(vl), vl)
                               : scales.of_b(vl);
    auto whole = add_signed(even, odd, vl);
    if constexpr (Digits == 2) {
      whole = mul_add_signed(mul_add_signed(whole, 256, high_even, vl), 256, high_odd, vl);
    }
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
