/// The stress pass calls a kernel in legal but unusual ways. A driver asks for those that its
/// kernel promises to serve. The calling convention allows any `vxrm` at entry, so no driver has to
/// ask for that.
#pragma once

#include "mxkit/driver.hpp"

namespace mxkit::driver::detail {

enum class Stress : std::uint8_t { strides, alignment, frm, vxrm };

/// Bit `n` stands for the enumerator `n`.
using StressSet = unsigned;
constexpr StressSet set_of(Stress way) { return 1U << static_cast<unsigned>(way); }

#if defined(__riscv_flen) || defined(__x86_64__)
inline constexpr bool has_frm = true;
#else
inline constexpr bool has_frm = false;
#endif

/// What the driver has asked for, and what the current pass does.
inline StressSet asked_for = 0;
inline StressSet in_force = 0;

inline void ask_for(Stress way) { asked_for |= set_of(way); }
inline bool is_asked_for(Stress way) { return (asked_for & set_of(way)) != 0; }
inline bool is_in_force(Stress way) { return (in_force & set_of(way)) != 0; }
/// Tells the harness which of the checks on request the driver has left out.
void report_unasked();

/// For the next pass.
void put_in_force(StressSet ways);

/// What `frm` is when this PE enters the kernel.
unsigned entry_frm(Pe pe);
/// Returns the mode that it replaces.
unsigned swap_frm(unsigned mode);
/// Just before the kernel gets control, since no call has to preserve `vxrm`.
void set_vxrm(Pe pe);

}  // namespace mxkit::driver::detail
