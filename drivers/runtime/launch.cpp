/// Runs a driver: the PEs together for the result, then one at a time for the checks.
#include <atomic>

#include "arguments.hpp"
#include "buffers.hpp"
#include "checks.hpp"

// The bodies differ so that no linker folds them into one address.
extern "C" [[gnu::noinline]] void mxkit_kernel_begin() { asm volatile("" : : : "memory"); }
extern "C" [[gnu::noinline]] void mxkit_kernel_end() { asm volatile("nop" : : : "memory"); }
extern "C" [[gnu::noinline]] void mxkit_wait_begin() { asm volatile("nop; nop" : : : "memory"); }
extern "C" [[gnu::noinline]] void mxkit_wait_end() { asm volatile("nop; nop; nop" : : : "memory"); }

namespace mxkit::driver {
namespace {

using detail::Pass;

struct Launch {
  Status (*call)(const void*, Pe);
  const void* kernel;
  unsigned count;
  bool measured;
  Status statuses[platform::most_pes];
};
Launch running;
unsigned launches = 0;

void wait_turns(unsigned turns) {
  for (unsigned turn = 0; turn < turns; ++turn) platform::barrier();
}

void enter_kernel(Pe pe) {
  if (running.measured) {
    platform::barrier();
    mxkit_kernel_begin();
  } else {
    wait_turns(pe.index);
  }
}

void leave_kernel(Pe pe) {
  if (running.measured) return mxkit_kernel_end();
  if (pe.count > 1) {
    detail::record_turn(pe.index);
    if (pe.index + 1 == pe.count) detail::merge_turns();
  }
  wait_turns(pe.count - pe.index);
}

void run_pe(unsigned index) {
  const Pe pe{index, running.count};
  enter_kernel(pe);
  running.statuses[index] = running.call(running.kernel, pe);
  leave_kernel(pe);
  platform::barrier();
}

void run_pass(Pass pass) {
  detail::begin_pass(pass);
  launches = 0;
  run_case();
  if (launches != 1) detail::fail("run_case must launch exactly one kernel, not ", launches);
}

}  // namespace

void Barrier::operator()() const {
  if (running.measured) {
    mxkit_wait_begin();
    platform::barrier();
    mxkit_wait_end();
  } else {
    leave_kernel(pe);
    enter_kernel(pe);
  }
}

void detail::launch(Status (*call)(const void*, Pe), const void* kernel) {
  ++launches;
  running = {call, kernel, pe_count(), current_pass() == Pass::result, {}};
  if (!running.measured && running.count > 1) begin_turns();
  platform::run_pes(running.count, run_pe);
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
  check_surroundings();
  if (driver::is("checks", "on") && !found_faults()) {
    driver::run_pass(Pass::check);
    check_surroundings();
    check_passes_agree();
  }
  write_outputs();
  return found_faults() ? status_faulty_kernel : 0;
}

void report_trap(const char* cause, std::uintptr_t pc, std::uintptr_t address, unsigned pe) {
  static std::atomic<int> reporters = 0;
  // The first PE to trap reports and ends the run.
  if (reporters.fetch_add(1) != 0) {
    while (reporters.load() != 0) {
    }
  }
  constexpr std::uintptr_t reach = 65536;
  Text where(", address ", Hex{address});
  std::uintptr_t nearest = reach;
  for (const Buffer& buffer : buffers()) {
    const auto start = reinterpret_cast<std::uintptr_t>(buffer.data);
    const std::uintptr_t past = address - (start + buffer.bytes);
    const std::uintptr_t before = start - address - 1;
    if (buffer.data == nullptr || (past >= nearest && before >= nearest)) continue;
    nearest = past < before ? past : before;
    where = past < before ? Text(": a read or write past the end of ", buffer.file, ", at offset ",
                                 buffer.bytes + past, " of ", buffer.bytes)
                          : Text(": a read or write before the start of ", buffer.file,
                                 ", at offset -", before + 1);
  }
  fail_on_trap(cause, " on PE (hart) ", pe, " at pc ", Hex{pc}, where);
}

}  // namespace mxkit::platform
