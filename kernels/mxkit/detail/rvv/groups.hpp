/// RVV back end: between elements and groups of neighbouring elements, many groups at a time.
/// A reduction for each group would leave most of a vector unit idle.
#pragma once

#include <utility>

#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

/// The larger of each pair of neighbouring 16-bit lanes, `pairs` of them.
template <class Halves>
MXKIT_DETAIL_INLINE auto max_of_pairs(Halves halves, size_t pairs) {
  const auto words = view<uint32_t>(halves);
  return max(narrow(words, 0, pairs), narrow(words, 16, pairs), pairs);
}

/// The largest of each four neighbouring 16-bit lanes, `fours` of them.
template <class Halves>
MXKIT_DETAIL_INLINE auto max_of_fours(Halves halves, size_t fours) {
  return max_of_pairs(max_of_pairs(halves, 2 * fours), fours);
}

/// As `max_of_pairs`, for sign-and-magnitude lanes. The result is twice the magnitude, with a
/// lowest bit that means nothing: shifting the signs out costs half of what masking them would.
template <class Halves>
MXKIT_DETAIL_INLINE auto doubled_max_of_pairs(Halves halves, size_t pairs) {
  const auto words = view<uint32_t>(halves);
  const auto even = narrow(words, 0, pairs);
  return max(add(even, even, pairs), narrow(words, 15, pairs), pairs);
}

/// Calls `body(first, vl)` on whole steps, where `vl` is loop-invariant, and then on the rest.
template <class Body>
MXKIT_DETAIL_INLINE void whole_steps_then_rest(size_t count, size_t step, Body body) {
  size_t first = 0;
  __builtin_assume(step % 8 == 0);
  for (; first + step <= count; first += step) [[clang::always_inline]]
    body(first, step);
  if (first < count) [[clang::always_inline]]
    body(first, count - first);
}

/// For each lane of a step, the number of its group of `1 << GroupLog2` lanes.
template <class T, int W, int GroupLog2>
MXKIT_DETAIL_INLINE auto group_numbers() {
  const size_t vl = step_of<W>();
  if constexpr (sizeof(T) == 1) {
    return narrow(U16<W>::iota(vl), GroupLog2, vl);
  } else {
    return shift_right(U32<W>::iota(vl), GroupLog2, vl);
  }
}

/// `items[numbers[lane]]` in every lane. It gathers a register at a time, because the cost of
/// `vrgather` grows with the square of LMUL. It reads, and ignores, up to `spread_slack` further
/// items.
template <class T, class Numbers>
MXKIT_DETAIL_INLINE Numbers spread(const T* items, Numbers numbers) {
  using Register = Vec<T, m1>;
  const size_t vl = lesser(Register::lanes(), most_lanes);
  const auto table = Register::load(items, lesser(vl, spread_slack));
  if constexpr (lmul_of<Numbers> == m1) {
    return gather(table, numbers, vl);
  } else {
    Numbers lanes = Vec<T, lmul_of<Numbers>>::undefined();
    [&]<size_t... Index>(std::index_sequence<Index...>) {
      ((lanes =
            __riscv_vset(lanes, Index, gather(table, Register::template part<Index>(numbers), vl))),
       ...);
    }(std::make_index_sequence<size_t{1} << lmul_of<Numbers>>());
    return lanes;
  }
}

}  // namespace mxkit::detail::rvv
