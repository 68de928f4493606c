/// Finds the instruction behind a write that the checks knew only by what it left in memory.
#pragma once

#include "buffers.hpp"

namespace mxkit::driver::detail {

/// Only the first is kept.
void note_stray_write(const Buffer& buffer, platform::Place place);

/// Whether one was noted. If so, the next pass is to trap on it.
bool start_tracing();
bool is_tracing();

/// Each PE calls this before its kernel.
void protect_victim();

/// The verdict stands whatever trap ends the tracing, so this exits as a faulty kernel does.
[[noreturn]] void end_tracing(std::uintptr_t address, const Text& culprit);

}  // namespace mxkit::driver::detail
