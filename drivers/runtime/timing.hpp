/// Measuring a kernel by the core's own counters, when there is an argument `timed-calls`.
#pragma once

#include "mxkit/driver.hpp"

namespace mxkit::driver::detail {

unsigned timed_calls();

/// Around a PE's kernel call. The quickest call is kept.
void start_timing(Pe pe);
void finish_timing(Pe pe);
/// The barrier, as time that is not the kernel's.
void wait_untimed(Pe pe);

/// Prints a `counts:` line for each PE.
void report_timings();

}  // namespace mxkit::driver::detail
