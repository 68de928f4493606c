/// Which rows of a larger matrix a matrix multiply reads or writes.
#pragma once

#include "mxkit/detail/partition.hpp"

namespace mxkit::detail {

/// Position `i` is the row `list[first + i]`, or `first + i` without a list.
struct RowMap {
  const uint32_t* list = nullptr;
  size_t first = 0;

  /// Calls `visit(rows, done)` on each run of consecutive rows, after `done` of the positions.
  template <class Visit>
  MXKIT_DETAIL_INLINE void for_each_run(Range positions, Visit visit) const {
    for (size_t done = 0; done < positions.size();) {
      const size_t at = first + positions.begin + done;
      const size_t most = positions.size() - done;
      const Range rows = list == nullptr ? Range{at, at + most} : listed_run(list + at, most);
      visit(rows, done);
      done += rows.size();
    }
  }

 private:
  static Range listed_run(const uint32_t* rows, size_t most) {
    size_t count = 1;
    while (count < most && rows[count] == rows[0] + count) ++count;
    return {rows[0], rows[0] + count};
  }
};

}  // namespace mxkit::detail
