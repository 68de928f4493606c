/// Faults that a comparison of bytes cannot see. Each is printed as a `fault:` line.
#pragma once

#include "buffers.hpp"

namespace mxkit::driver::detail {

/// After the first two passes: inputs are unchanged, and nothing was written around a buffer.
void check_surroundings();

/// After the check pass: every output byte was written, and has the result pass's value.
void check_passes_agree();

/// After a stress pass: the first buffer that differs from the result pass's, or whose gaps or
/// surroundings were written. Null if there is none.
const Buffer* first_spoiled_buffer();

/// Who wrote what, while PEs take turns. `record_turn` takes away what the PE wrote, so that the
/// next one's writes show even where they are equal; `merge_turns` puts all of it back.
void begin_turns();
void record_turn(unsigned pe);
void merge_turns();

inline bool found_faults = false;

template <class... Pieces>
void fault(const Pieces&... pieces) {
  found_faults = true;
  report("fault", pieces...);
}

}  // namespace mxkit::driver::detail
