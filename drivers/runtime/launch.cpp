/// Runs a driver: the PEs together for the result, then one at a time for the checks.
#include "buffers.hpp"
#include "checks.hpp"
#include "stray_write.hpp"
#include "stress_pass.hpp"
#include "timing.hpp"

// The bodies differ so that no linker folds them into one address.
extern "C" [[gnu::noinline]] void mxkit_kernel_begin() { asm volatile("" : : : "memory"); }
extern "C" [[gnu::noinline]] void mxkit_kernel_end() { asm volatile("nop" : : : "memory"); }
extern "C" [[gnu::noinline]] void mxkit_wait_begin() { asm volatile("nop; nop" : : : "memory"); }
extern "C" [[gnu::noinline]] void mxkit_wait_end() { asm volatile("nop; nop; nop" : : : "memory"); }

namespace mxkit::driver {
namespace {

using detail::Pass;
using detail::Stress;

struct Launch {
  Status (*call)(const void*, Pe);
  const void* kernel;
  unsigned count;
  Pass pass;
  Status statuses[platform::most_pes];
  unsigned frm_at_return[platform::most_pes];
  unsigned waits;  ///< Those of PE 0, in the call for the result.
};
Launch running;
unsigned launches = 0;
unsigned most_waits = ~0U;

void wait_turns(unsigned turns) {
  for (unsigned turn = 0; turn < turns; ++turn) platform::barrier();
}

/// The stress pass goes backwards, so that no PE can count on running after PE 0.
unsigned turn_of(Pe pe) {
  return running.pass == Pass::stress ? pe.count - 1 - pe.index : pe.index;
}

void enter_kernel(Pe pe) {
  if (running.pass == Pass::result) {
    platform::barrier();
    mxkit_kernel_begin();
  } else {
    wait_turns(turn_of(pe));
    detail::set_vxrm(pe);
  }
}

void leave_kernel(Pe pe) {
  if (running.pass == Pass::result) return mxkit_kernel_end();
  if (running.pass == Pass::check && pe.count > 1) {
    detail::record_turn(pe.index);
    if (pe.index + 1 == pe.count) detail::merge_turns();
  }
  wait_turns(pe.count - turn_of(pe));
}

/// The call for the result has warmed the caches.
[[gnu::noinline]] void time_further_calls(Pe pe) {
  for (unsigned call = 0; call < detail::timed_calls(); ++call) {
    platform::barrier();
    detail::start_timing(pe);
    mxkit_kernel_begin();
    running.call(running.kernel, pe);
    mxkit_kernel_end();
    detail::finish_timing(pe);
  }
}

void check_waits() {
  if (running.waits <= most_waits) return;
  detail::fault("the kernel called the barrier ", running.waits,
                " time(s), and may call it at most ", most_waits);
}

void run_pe(unsigned index) {
  const Pe pe{index, running.count};
  detail::swap_frm(detail::entry_frm(pe));
  detail::protect_victim();
  enter_kernel(pe);
  running.statuses[index] = running.call(running.kernel, pe);
  leave_kernel(pe);
  if (index == 0) check_waits();
  if (running.pass == Pass::result) time_further_calls(pe);
  running.frm_at_return[index] = detail::swap_frm(0);
  platform::barrier();
}

void check_frm_restored() {
  for (unsigned pe = 0; pe < running.count; ++pe) {
    const unsigned at_entry = detail::entry_frm({pe, running.count});
    if (running.frm_at_return[pe] == at_entry) continue;
    return detail::fault("the kernel did not restore frm: it was ", at_entry, " at entry and ",
                         running.frm_at_return[pe], " on return");
  }
}

void run_pass(Pass pass) {
  detail::begin_pass(pass);
  launches = 0;
  run_case();
  if (launches != 1) detail::fail("run_case must launch exactly one kernel, not ", launches);
}

const detail::Buffer* spoiled_under(detail::StressSet ways) {
  detail::put_in_force(ways);
  run_pass(Pass::stress);
  return detail::first_spoiled_buffer();
}

/// All at once, and after a failure one at a time, to name the cause.
void check_stress_passes() {
  const detail::Buffer* const spoiled = spoiled_under(detail::asked_for);
  check_frm_restored();
  if (spoiled == nullptr || detail::found_faults) return;
  const struct {
    detail::StressSet ways;
    const char* when;
  } trials[] = {{0, "the PEs run in the opposite order, and unwritten memory holds NaN"},
                {set_of(Stress::strides), "rows have gaps between them"},
                {set_of(Stress::alignment), "buffers have only their element's alignment"},
                {set_of(Stress::frm), "frm rounds up or down"},
                {set_of(Stress::vxrm),
                 "vxrm is not 0 at entry; the calling convention leaves vxrm and vxsat undefined"}};
  for (const auto& [ways, when] : trials) {
    if ((ways & ~detail::asked_for) != 0) continue;
    if (const detail::Buffer* buffer = spoiled_under(ways))
      return detail::fault(buffer->file, " changes when ", when);
  }
  detail::fault(spoiled->file, " changes under strides, unaligned buffers, frm and vxrm together");
}

/// A kernel that promises nothing under another `frm` may write anything there, or refuse the call,
/// but it must still leave `frm` as it was. Only another mode shows one that sets it to 0.
void check_other_frm_is_kept() {
  if (!detail::has_frm || is_asked_for(Stress::frm)) return;
  detail::put_in_force(set_of(Stress::frm));
  run_pass(Pass::stress);
  check_frm_restored();
}

void check_further_passes() {
  run_pass(Pass::check);
  detail::check_surroundings();
  detail::check_passes_agree();
  if (!detail::found_faults) check_stress_passes();
  if (!detail::found_faults) check_other_frm_is_kept();
}

}  // namespace

void Barrier::operator()() const {
  if (running.pass == Pass::result) {
    mxkit_wait_begin();
    if (pe.index == 0) ++running.waits;
    detail::wait_untimed(pe);
    mxkit_wait_end();
  } else {
    leave_kernel(pe);
    enter_kernel(pe);
  }
}

void limit_waits(unsigned most) { most_waits = most; }

void detail::launch(Status (*call)(const void*, Pe), const void* kernel, bool has_vectors) {
  ++launches;
  if (has_vectors) ask_for(Stress::vxrm);
  running = {call, kernel, pe_count(), current_pass(), {}, {}, 0};
  if (running.pass == Pass::check && running.count > 1) begin_turns();
  platform::run_pes(running.count, run_pe);
  if (is_in_force(Stress::frm) && !is_asked_for(Stress::frm)) return;
  for (const Status status : running.statuses) {
    if (status != Status::ok) fail("the kernel refused the call: ", describe(status));
  }
}

}  // namespace mxkit::driver

namespace mxkit::platform {

using namespace driver::detail;

int run_driver(int count, const char* const* words) {
  set_arguments(count, words);
  driver::run_pass(Pass::result);
  report_timings();
  check_surroundings();
  driver::check_frm_restored();
  const bool with_checks = driver::is("checks", "on");
  if (with_checks && !found_faults) driver::check_further_passes();
  if (with_checks) report_unasked();
  write_outputs();
  if (with_checks && start_tracing()) driver::run_pass(Pass::check);
  return found_faults ? status_faulty_kernel : 0;
}

void report_trap(const char* cause, std::uintptr_t pc, std::uintptr_t address, unsigned pe,
                 std::uintptr_t ra) {
  static unsigned reporters = 0;
  // The first PE to trap reports and ends the run.
  if (__atomic_fetch_add(&reporters, 1, __ATOMIC_SEQ_CST) != 0) {
    while (__atomic_load_n(&reporters, __ATOMIC_SEQ_CST) != 0) {
    }
  }
  const Text culprit(" on PE (hart) ", pe, " at pc ", Hex{pc},
                     ra != 0 ? Text(" (ra ", Hex{ra}, ")") : Text());
  if (is_tracing()) end_tracing(address, culprit);
  Text where(", address ", Hex{address});
  std::uintptr_t nearest = trap_reach;
  for (const Buffer& buffer : buffers()) {
    const auto start = reinterpret_cast<std::uintptr_t>(buffer.data);
    const std::uintptr_t past = address - (start + buffer.extent);
    const std::uintptr_t before = start - address - 1;
    if (buffer.data == nullptr || (past >= nearest && before >= nearest)) continue;
    nearest = past < before ? past : before;
    where = past < before ? Text(": a read or write past the end of ", buffer.file, ", at offset ",
                                 buffer.extent + past, " of ", buffer.extent)
                          : Text(": a read or write before the start of ", buffer.file,
                                 ", at offset -", before + 1);
  }
  report("trap", cause, culprit, where);
  exit(status_cannot_run);
}

}  // namespace mxkit::platform
