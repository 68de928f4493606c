/// RVV back end: short parts of 4-bit weights, summed in integers.
///
/// A weight is at most 12 steps and a byte of A at most 128, so 16 products fit 16 bits. Every sum
/// of a part is then a whole number below 2^24, which fp32 holds too: the order does not matter.
#pragma once

#include <utility>

#include "mxkit/detail/rvv/part_sums.hpp"

namespace mxkit::detail::rvv {

using HalfSums = Vec<std::int16_t, m2>;

/// Sums one part for each line of bytes in `a`, `Stride` apart, and moves those on. It ends with
/// `finish(line, sum)` or, if `Split`, with `finish(line, sum of even k, sum of odd k)`.
template <size_t Length, size_t Stride, bool Split, class Read, class Rows, class Finish,
          size_t... Line>
MXKIT_DETAIL_INLINE void sum_part(Read read, Rows& rows, const std::int8_t* (&a)[sizeof...(Line)],
                                  size_t vl, Finish finish, std::index_sequence<Line...>) {
  static_assert(Split || Length == k_step);
  const auto with_even = [&](auto... even) {
    const auto with_odd = [&](auto... odd) {
      const auto add = [&](size_t k, auto of_b) {
        const auto add_to = [&](auto& sum, std::int8_t of_a) {
          const bool first = k < (Split ? 2 : 1);
          sum = first ? mul_signed(of_b, of_a, vl) : mul_add_signed(sum, of_a, of_b, vl);
          pin(sum);
        };
        MXKIT_DETAIL_CALL(add_to(Split && k % 2 != 0 ? odd : even, a[Line][k * Stride]), ...);
      };
      through_step<k_step, Length>([&](size_t step) {
        MXKIT_DETAIL_CALL read(rows,
                               [&](size_t k, auto... four) { in_turn(step + k, add, four...); });
      });
      if constexpr (Split) {
        MXKIT_DETAIL_CALL finish(add_signed(even, odd, vl)...);
      } else {
        MXKIT_DETAIL_CALL finish(even...);
      }
    };
    MXKIT_DETAIL_CALL with_odd((static_cast<void>(Line), HalfSums::undefined())...);
  };
  MXKIT_DETAIL_CALL with_even((static_cast<void>(Line), HalfSums::undefined())...);
  ((a[Line] += Length * Stride), ...);
  rows.end_part();
}

template <class Sums>
MXKIT_DETAIL_INLINE auto to_floats(Sums sums, size_t vl) {
  if constexpr (std::is_same_v<Sums, HalfSums::Type>) {
    return __riscv_vfwcvt_f(sums, vl);
  } else {
    return __riscv_vfcvt_f(sums, vl);
  }
}

/// Adds the slice's parts for `sizeof...(Row)` rows. `exact` promises that scaling rounds nothing.
template <class Decoder, size_t Length, class Rows, size_t... Row>
[[gnu::noinline]] void add_integer_parts(const Slice& slice, Rows rows, bool exact,
                                         std::index_sequence<Row...> lines) {
  // One row needs two sums anyway, or each multiply-add would wait for the last.
  constexpr bool split = Length != k_step || sizeof...(Row) == 1;
  const size_t vl = slice.vl;
  const float unit = slice.recipe->method.unit;
  const Prepared& prepared = *slice.target->a;
  const std::int8_t* a[] = {prepared.integers + slice.element() + (Row * prepared.span)...};
  Totals totals(slice);
  const auto finish = [&](auto... sums) {
    const auto of_b = totals.b_scales();
    if (exact) {
      (totals.add_exact(Row, to_floats(sums, vl), unit, of_b), ...);
    } else {
      (totals.add(Row, fmul(to_floats(sums, vl), unit, vl), of_b), ...);
    }
  };
  Decoder::with(*slice.recipe, vl, [&](auto read, auto) {
    for (size_t left = slice.parts.end - slice.parts.begin; left != 0; --left) {
      sum_part<Length, 1, split>(read, rows, a, vl, finish, lines);
      totals.next_part();
    }
  });
}

/// Adds the slice's parts for one row of two digits, up to one with a misfit, and returns the
/// number of that one.
template <size_t Length, class Rows>
[[gnu::noinline]] size_t add_digit_parts(const Slice& slice, Rows rows) {
  const size_t vl = slice.vl;
  const size_t end = slice.parts.end;
  const float unit = slice.recipe->method.unit;
  const Prepared& prepared = *slice.target->a;
  const std::int8_t* digits = prepared.integers + (2 * slice.element());
  const std::int8_t* a[] = {digits, digits + 1};
  const uint8_t* misfits = prepared.misfits + (slice.element() / 8);
  Totals totals(slice);
  const auto finish = [&](auto low, auto high) {
    const auto sum = to_floats(mul_add(low, 256, high, vl), vl);
    totals.add(0, fmul(sum, unit, vl), totals.b_scales());
  };
  size_t part = slice.parts.begin;
  NibbleIntegers::with(*slice.recipe, vl, [&](auto read, auto) {
    for (; part != end; ++part, misfits += Length / 8) {
      std::conditional_t<Length == 16, uint16_t, uint32_t> bits = 0;
      __builtin_memcpy(&bits, __builtin_assume_aligned(misfits, sizeof bits), sizeof bits);
      if (bits != 0) break;
      sum_part<Length, 2, true>(read, rows, a, vl, finish, std::make_index_sequence<2>());
      totals.next_part();
    }
  });
  return part;
}

}  // namespace mxkit::detail::rvv
