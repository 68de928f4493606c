/// Which rows of A or D a matrix multiply's *positions* stand for. Each kind of map has
/// `for_each_run(positions, visit)`, which calls `visit(rows, done)` on each run of consecutive
/// rows, after `done` of the positions.
#pragma once

#include "mxkit/detail/partition.hpp"

namespace mxkit::detail {

/// Position `i` is row `i`.
struct EveryRow {
  template <class Visit>
  MXKIT_DETAIL_INLINE void for_each_run(Range positions, Visit visit) const {
    visit(positions, 0);
  }
};

/// Position `i` is the row `list[first + i]`, or `first + i` without a list.
struct GroupRows {
  const uint32_t* list = nullptr;
  size_t first = 0;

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
