/// Linux on RISC-V or on the host: a thread a PE, and an unmapped region at either end of each
/// buffer.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <ucontext.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <initializer_list>

#include "mxkit/counters.hpp"

namespace mxkit::platform {
namespace {

constexpr std::size_t guard_bytes = 1 << 20;
constexpr std::size_t signal_stack_bytes = 1 << 16;

pthread_barrier_t meeting;
void (*pe_entry)(unsigned) = nullptr;
thread_local unsigned this_pe = 0;
cpu_set_t allowed_cpus;

#ifdef __riscv
enum class Counters : std::uint8_t { untried, being_tried, running, unusable };
thread_local volatile Counters counters = Counters::untried;

/// Each core has counters of its own, so a PE that reads them must stay on one.
void stay_on_one_cpu() {
  int skipped = static_cast<int>(this_pe) % CPU_COUNT(&allowed_cpus);
  int cpu = 0;
  while (!CPU_ISSET(cpu, &allowed_cpus) || skipped-- != 0) ++cpu;
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(cpu, &one);
  sched_setaffinity(0, sizeof one, &one);
}

/// Linux may forbid reading a counter, and a counter may stand still.
template <int Number>
bool is_running() {
  counters = Counters::being_tried;
  const std::uint64_t first = read_counter<Number>();
  return counters != Counters::unusable && read_counter<Number>() != first;
}

bool has_counters() {
  if (counters == Counters::untried) {
    if (CPU_COUNT(&allowed_cpus) != 0) stay_on_one_cpu();
    const bool both_run = is_running<user_counters>() && is_running<user_counters + 2>();
    counters = both_run ? Counters::running : Counters::unusable;
  }
  return counters == Counters::running;
}
#endif

void on_signal(int number, siginfo_t* info, void* context) {
  mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
#ifdef __riscv
  if (number == SIGILL && counters == Counters::being_tried) {
    counters = Counters::unusable;
    machine.__gregs[REG_PC] += 4;
    return;
  }
  const std::uintptr_t pc = machine.__gregs[REG_PC];
  const std::uintptr_t ra = machine.__gregs[REG_RA];
#else
  const std::uintptr_t pc = machine.gregs[REG_RIP];
  const std::uintptr_t ra = 0;
#endif
  const char* cause = number == SIGILL    ? "illegal instruction"
                      : number == SIGSEGV ? "memory fault"
                      : number == SIGBUS  ? "misaligned or invalid access"
                      : number == SIGFPE  ? "division by zero"
                                          : "trap";
  const auto address = reinterpret_cast<std::uintptr_t>(info->si_addr);
  report_trap(cause, pc, address, this_pe, ra);
}

/// Lets the handler run after a stack overflow too.
void use_signal_stack(unsigned pe) {
  static std::uint8_t stacks[most_pes][signal_stack_bytes];
  const stack_t stack{stacks[pe], 0, signal_stack_bytes};
  sigaltstack(&stack, nullptr);
}

void catch_signals() {
  struct sigaction action{};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int number : {SIGILL, SIGSEGV, SIGBUS, SIGTRAP, SIGFPE})
    sigaction(number, &action, nullptr);
  // A file size limit should show as a failed write.
  std::signal(SIGXFSZ, SIG_IGN);
  use_signal_stack(0);
}

void* start_pe(void* index) {
  this_pe = *static_cast<unsigned*>(index);
  use_signal_stack(this_pe);
  pe_entry(this_pe);
  return nullptr;
}

template <class Byte, class Transfer>
bool transfer_all(int file, Byte* at, std::size_t bytes, Transfer transfer) {
  while (bytes != 0) {
    const ssize_t done = transfer(file, at, bytes);
    if (done <= 0) return false;
    at += done;
    bytes -= static_cast<std::size_t>(done);
  }
  return true;
}

}  // namespace

void print(const char* text) { transfer_all(STDERR_FILENO, text, std::strlen(text), write); }

void exit(int status) { _exit(status); }

std::int64_t read_file(const char* path, void* to, std::size_t capacity) {
  const int file = open(path, O_RDONLY | O_NONBLOCK);
  if (file < 0) return -1;
  struct stat about{};
  bool ok = fstat(file, &about) == 0 && S_ISREG(about.st_mode);
  const auto size = static_cast<std::size_t>(about.st_size);
  ok = ok && transfer_all(file, static_cast<char*>(to), size < capacity ? size : capacity, read);
  close(file);
  return ok ? about.st_size : -1;
}

bool write_file(const char* path, const void* from, std::size_t bytes) {
  const int file = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
  if (file < 0) return false;
  const bool written = transfer_all(file, static_cast<const char*>(from), bytes, write);
  return close(file) == 0 && written;
}

bool rename_file(const char* from, const char* to) { return std::rename(from, to) == 0; }

void remove_file(const char* path) { unlink(path); }

std::uint8_t* allocate(std::size_t bytes, Edge guarded) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t usable = (bytes + page - 1) / page * page;
  void* region =
      mmap(nullptr, usable + (2 * guard_bytes), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (region == MAP_FAILED) return nullptr;
  std::uint8_t* start = static_cast<std::uint8_t*>(region) + guard_bytes;
  if (usable != 0 && mprotect(start, usable, PROT_READ | PROT_WRITE) != 0) return nullptr;
  return guarded == Edge::start ? start : start + (usable - bytes);
}

void release(std::uint8_t* data, std::size_t bytes) {
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(data) % sysconf(_SC_PAGESIZE);
  munmap(data - lead - guard_bytes, lead + bytes + (2 * guard_bytes));
}

bool edge_intact(const std::uint8_t*, std::size_t, Edge) { return true; }

void forbid_writes(const std::uint8_t* data, std::size_t bytes, Place place) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(data) % page;
  if (place == Place::inside)
    mprotect(const_cast<std::uint8_t*>(data) - lead, lead + bytes, PROT_READ);
}

Counts read_counters() {
#ifdef __riscv
  if (has_counters()) return read_counter_registers<user_counters>();
#endif
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return {.nanoseconds = static_cast<std::uint64_t>((now.tv_sec * 1'000'000'000) + now.tv_nsec)};
}

unsigned available_pes() { return most_pes; }

void run_pes(unsigned count, void (*entry)(unsigned)) {
  pthread_t threads[most_pes];
  unsigned indices[most_pes];
  pe_entry = entry;
  pthread_barrier_init(&meeting, nullptr, count);
  for (unsigned pe = 1; pe < count; ++pe) {
    indices[pe] = pe;
    if (pthread_create(&threads[pe], nullptr, start_pe, &indices[pe]) != 0) {
      print("error: cannot start a thread for each PE\n");
      exit(2);
    }
  }
  entry(0);
  for (unsigned pe = 1; pe < count; ++pe) pthread_join(threads[pe], nullptr);
  pthread_barrier_destroy(&meeting);
}

void barrier() { pthread_barrier_wait(&meeting); }

}  // namespace mxkit::platform

int main(int count, char** words) {
  using namespace mxkit::platform;
  catch_signals();
  sched_getaffinity(0, sizeof allowed_cpus, &allowed_cpus);
  return run_driver(count - 1, words + 1);
}
