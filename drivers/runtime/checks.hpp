/// Faults that a comparison of bytes cannot see. Each is printed as a `fault:` line.
#pragma once

namespace mxkit::driver::detail {

/// After each pass: inputs are unchanged, and nothing was written around a buffer.
void check_surroundings();

/// After the check pass: every output byte was written, and has the result pass's value.
void check_passes_agree();

/// Who wrote what, while PEs take turns. `record_turn` takes away what the PE wrote, so that the
/// next one's writes show even where they are equal; `merge_turns` puts all of it back.
void begin_turns();
void record_turn(unsigned pe);
void merge_turns();

bool found_faults();

}  // namespace mxkit::driver::detail
