/// Walking and checking the ends of a mixture's groups.
#pragma once

#include "mxkit/detail/partition.hpp"
#include "mxkit/operands.hpp"

namespace mxkit::detail {

inline bool ends_never_fall(const Groups& groups) {
  if (groups.count != 0 && groups.ends == nullptr) return false;
  for (size_t expert = 1; expert < groups.count; ++expert) {
    if (groups.ends[expert] < groups.ends[expert - 1]) return false;
  }
  return true;
}

inline size_t position_count(const Groups& groups) {
  return groups.count == 0 ? 0 : groups.ends[groups.count - 1];
}

/// Calls `visit(expert, positions)` on each group that is not empty.
template <class Visit>
MXKIT_DETAIL_INLINE void for_each_group(const Groups& groups, Visit visit) {
  for (size_t expert = 0, begin = 0; expert < groups.count; begin = groups.ends[expert++]) {
    if (groups.ends[expert] != begin) visit(expert, Range{begin, groups.ends[expert]});
  }
}

}  // namespace mxkit::detail
