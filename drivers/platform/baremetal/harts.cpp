/// Start-up, traps and the barrier on QEMU's virt board: one hart a PE.
#include <cstring>

#include "board.hpp"
#include "meeting.hpp"

using Constructor = void (*)();
extern "C" std::uint8_t mxkit_bss_start[], mxkit_bss_end[], mxkit_heap_start[];
extern "C" const Constructor mxkit_constructors_start[], mxkit_constructors_end[];

namespace mxkit::platform {
namespace {

constexpr std::uintptr_t clint_software_interrupts = 0x200'0000;

unsigned hart_count = 0;
unsigned running_pes = 0;
void (*pe_entry)(unsigned) = nullptr;
constinit baremetal::Meeting meeting;

/// In `.data`, because the other harts read it while hart 0 clears `.bss`.
[[gnu::section(".data.launches")]] constinit baremetal::Counter launches;

unsigned this_hart() {
  unsigned long hart = 0;
  asm volatile("csrr %0, mhartid" : "=r"(hart));
  return static_cast<unsigned>(hart);
}

/// The fences order this device write against the memory accesses on both sides of it.
void set_interrupt(unsigned hart, bool pending) {
  asm volatile("fence iorw, iorw" : : : "memory");
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  reinterpret_cast<volatile std::uint32_t*>(clint_software_interrupts)[hart] = pending ? 1 : 0;
  asm volatile("fence iorw, iorw" : : : "memory");
}

void wake(unsigned harts) {
  for (unsigned hart = 0; hart < harts; ++hart) set_interrupt(hart, true);
}

/// Clearing the interrupt before looking means that a wake-up cannot be lost.
void sleep_while_equal(const baremetal::Counter& counter, unsigned value) {
  while (true) {
    set_interrupt(this_hart(), false);
    if (counter.read() != value) return;
    asm volatile("wfi");
  }
}

[[noreturn]] void follow(unsigned hart) {
  for (unsigned seen = 0;; ++seen) {
    sleep_while_equal(launches, seen);
    if (hart < running_pes) {
      pe_entry(hart);
      barrier();
    }
  }
}

[[noreturn]] void lead(const std::uint8_t* tree) {
  std::memset(mxkit_bss_start, 0, static_cast<std::size_t>(mxkit_bss_end - mxkit_bss_start));
  const baremetal::Machine machine = baremetal::read_device_tree(tree);
  hart_count = machine.harts;
  // The tree lies in the heap's way, and has served its purpose.
  const auto heap = reinterpret_cast<std::uintptr_t>(mxkit_heap_start);
  baremetal::set_heap(mxkit_heap_start, machine.memory_end > heap ? machine.memory_end - heap : 0);
  for (const Constructor* call = mxkit_constructors_start; call != mxkit_constructors_end; ++call)
    (*call)();
  constexpr int most_words = 128;
  const char* words[most_words];
  exit(run_driver(baremetal::read_command_line(words, most_words), words));
}

const char* trap_name(std::uintptr_t cause) {
  constexpr const char* names[] = {"misaligned instruction", "instruction access fault",
                                   "illegal instruction",    "breakpoint",
                                   "misaligned load",        "load access fault",
                                   "misaligned store",       "store access fault"};
  return cause < sizeof(names) / sizeof(*names) ? names[cause] : "unexpected trap";
}

}  // namespace

unsigned available_pes() { return hart_count; }

void run_pes(unsigned count, void (*entry)(unsigned)) {
  running_pes = count;
  pe_entry = entry;
  launches.increment();
  wake(count);
  entry(0);
  barrier();
}

void barrier() {
  const unsigned count = running_pes;
  meeting.attend(count, [count] { wake(count); }, sleep_while_equal);
}

extern "C" [[noreturn]] void mxkit_hart_main(unsigned hart, const std::uint8_t* tree) {
  if (hart == 0) lead(tree);
  follow(hart);
}

extern "C" [[noreturn]] void mxkit_hart_trap(std::uintptr_t cause, std::uintptr_t pc,
                                             std::uintptr_t address, unsigned hart,
                                             std::uintptr_t ra) {
  report_trap(trap_name(cause), pc, address, hart, ra);
}

}  // namespace mxkit::platform
