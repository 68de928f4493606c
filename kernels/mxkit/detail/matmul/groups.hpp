/// A grouped product's routing: checking it, and sharing its groups between PEs.
#pragma once

#include "mxkit/detail/group_ends.hpp"
#include "mxkit/detail/pack/layout.hpp"

namespace mxkit::detail {

/// The first expert that has rows, or `groups.count` if none has.
inline size_t first_with_rows(const Groups& groups) {
  size_t expert = 0;
  while (expert < groups.count && groups.ends[expert] == 0) ++expert;
  return expert;
}

inline size_t rows_of_d(const Groups& groups) {
  return groups.d_rows != nullptr ? groups.d_row_count : position_count(groups);
}

inline bool are_below(const uint32_t* rows, size_t count, size_t limit) {
  for (size_t i = 0; i < count; ++i) {
    if (rows[i] >= limit) return false;
  }
  return true;
}

/// It marks the rows that it has seen, in one window of row numbers at a time.
inline bool are_distinct(const uint32_t* rows, size_t count) {
  constexpr size_t window = 2048;
  for (uint64_t first = 0, next = 0; next != UINT64_MAX; first = next) {
    uint32_t seen[window / 32] = {};
    next = UINT64_MAX;
    for (size_t i = 0; i < count; ++i) {
      if (rows[i] >= first + window) next = lesser(next, rows[i]);
      if (rows[i] < first || rows[i] >= first + window) continue;
      uint32_t& word = seen[(rows[i] - first) / 32];
      const uint32_t bit = uint32_t{1} << ((rows[i] - first) % 32);
      if ((word & bit) != 0) return false;
      word |= bit;
    }
  }
  return true;
}

[[gnu::noinline]] inline bool is_valid(const Groups& groups, size_t rows_of_a) {
  if (!ends_never_fall(groups)) return false;
  const size_t count = position_count(groups);
  if (groups.a_rows == nullptr ? count != rows_of_a : !are_below(groups.a_rows, count, rows_of_a))
    return false;
  if (groups.d_rows == nullptr) return true;
  return are_below(groups.d_rows, count, groups.d_row_count) && are_distinct(groups.d_rows, count);
}

/// Shares the groups evenly, without knowing what a row or a panel costs. Small groups with the
/// same number of rows cost the same, so they are dealt out whole while every PE can get one. Each
/// other group is shared by all PEs, as a plain product is.
class GroupSharing {
 public:
  GroupSharing(const Groups& groups, size_t n, Pe pe)
      : pe_(pe), turn_(pe.index), panels_(ceil_div(n, panel_width)) {
    for_each_group(groups, [&](size_t, Range positions) {
      if (positions.size() <= most_rows) ++to_deal_[positions.size() - 1];
    });
    for (uint32_t& count : to_deal_) {
      if (count != 0) count -= count % pe.count;
    }
  }

  /// This PE's place among those that share the next group, if it has a part in that one.
  std::optional<Pe> next(size_t rows) {
    if (rows <= most_rows && to_deal_[rows - 1] != 0) {
      if (--to_deal_[rows - 1] % pe_.count != pe_.index) return std::nullopt;
      return Pe{};
    }
    const size_t pieces = rows * panels_;
    const Pe sharer{turn_, pe_.count};
    // The first places get the pieces that are left over, so those that just had one go last.
    turn_ = (turn_ + pe_.count - static_cast<unsigned>(pieces % pe_.count)) % pe_.count;
    if (sharer.index >= pieces) return std::nullopt;
    return sharer;
  }

 private:
  static constexpr size_t most_rows = 16;

  Pe pe_;
  unsigned turn_;
  size_t panels_;
  uint32_t to_deal_[most_rows] = {};  ///< By the number of rows, less one.
};

}  // namespace mxkit::detail
