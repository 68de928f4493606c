/// RVV back end: cutting a span's blocks into those that a fast path serves and those it does not.
#pragma once

#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

/// The first flag in `range` that is not 0, or else the range's end.
MXKIT_DETAIL_INLINE size_t next_flag(const uint8_t* flags, Range range) {
  using Flags = Vec<uint8_t, m4>;
  for (size_t first = range.begin; first < range.end; first += Flags::lanes()) {
    const size_t vl = lesser(Flags::lanes(), range.end - first);
    const auto found = __riscv_vfirst(not_equal(Flags::load(flags + first, vl), 0, vl), vl);
    if (found >= 0) return first + static_cast<size_t>(found);
  }
  return range.end;
}

struct Run {
  size_t end;
  bool flagged;
};

/// The longest run of units at the start of `range` of which each has a flag, or none has.
[[gnu::noinline]] inline Run leading_run(const uint8_t* flags, Range range, size_t unit) {
  const size_t flag = next_flag(flags, range);
  if (flag == range.end) return {range.end, false};
  if (flag >= range.begin + unit) return {flag - ((flag - range.begin) % unit), false};
  for (size_t first = range.begin + unit; first < range.end; first += unit) {
    const size_t end = lesser(first + unit, range.end);
    if (next_flag(flags, {first, end}) == end) return {first, true};
  }
  return {range.end, true};
}

/// A run has at least so many elements, but for a span's last. A shorter one would not repay its
/// set-up.
inline constexpr size_t shortest_run = 256;
/// The shortest run where each lane owns a block.
inline constexpr size_t fewest_columns = 32;

/// Calls `visit(range, flagged)` on the runs of `count` flags, in rising order.
template <class Visit>
MXKIT_DETAIL_INLINE void for_each_run(const uint8_t* flags, size_t count, size_t unit,
                                      Visit visit) {
  for (size_t first = 0; first < count;) {
    const Run run = leading_run(flags, {first, count}, unit);
    visit(Range{first, run.end}, run.flagged);
    first = run.end;
  }
}

}  // namespace mxkit::detail::rvv
