#include "timing.hpp"

#include "mxkit/counters.hpp"
#include "text.hpp"

#ifdef __riscv
namespace mxkit::platform {

[[gnu::weak]] Counts read_counters() { return read_counter_registers<machine_counters>(); }

}  // namespace mxkit::platform
#endif

namespace mxkit::driver::detail {
namespace {

using platform::Counts;

/// Each has a cache line of its own.
struct alignas(64) Stopwatch {
  bool is_running;
  Counts started;
  Counts spent;
  Counts least;
};
Stopwatch stopwatches[platform::most_pes];

void stop(Stopwatch& watch) {
  const Counts now = platform::read_counters();
  watch.spent.cycles += now.cycles - watch.started.cycles;
  watch.spent.instructions += now.instructions - watch.started.instructions;
  watch.spent.nanoseconds += now.nanoseconds - watch.started.nanoseconds;
}

/// A platform gives one of the two.
std::uint64_t time_of(const Counts& counts) { return counts.cycles + counts.nanoseconds; }

/// The fewest of a few tries, so that no interrupt counts.
template <bool HasNops>
[[gnu::noinline]] std::uint64_t instructions_around() {
  std::uint64_t least = UINT64_MAX;
  for (int attempt = 0; attempt < 16; ++attempt) {
    const std::uint64_t before = platform::read_counters().instructions;
    if constexpr (HasNops) asm volatile(".rept 1000; nop; .endr");
    const std::uint64_t spent = platform::read_counters().instructions - before;
    least = spent < least ? spent : least;
  }
  return least;
}

/// QEMU's counters follow the host's clock, to which a `nop` is nothing.
bool counts_instructions() {
  const std::uint64_t more = instructions_around<true>() - instructions_around<false>();
  return more > 990 && more < 1010;
}

}  // namespace

unsigned timed_calls() {
  return has("timed-calls") ? static_cast<unsigned>(size_argument("timed-calls")) : 0;
}

void start_timing(Pe pe) {
  Stopwatch& watch = stopwatches[pe.index];
  watch.is_running = true;
  watch.spent = {};
  watch.started = platform::read_counters();
}

void finish_timing(Pe pe) {
  Stopwatch& watch = stopwatches[pe.index];
  stop(watch);
  watch.is_running = false;
  if (time_of(watch.least) == 0 || time_of(watch.spent) < time_of(watch.least))
    watch.least = watch.spent;
}

void wait_untimed(Pe pe) {
  Stopwatch& watch = stopwatches[pe.index];
  if (watch.is_running) stop(watch);
  platform::barrier();
  if (watch.is_running) watch.started = platform::read_counters();
}

void report_timings() {
  if (timed_calls() == 0) return;
  const bool is_emulated = stopwatches[0].least.instructions != 0 && !counts_instructions();
  for (unsigned pe = 0; pe < pe_count(); ++pe) {
    const Counts& least = stopwatches[pe].least;
    platform::print(Text("counts: cycles=", least.cycles, " instructions=", least.instructions,
                         " nanoseconds=", least.nanoseconds, " emulated=", is_emulated ? 1U : 0U,
                         "\n")
                        .chars());
  }
}

}  // namespace mxkit::driver::detail
