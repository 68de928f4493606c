/// What the driver runtime needs from a board or an operating system. See docs/porting.md.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mxkit::platform {

inline constexpr unsigned most_pes = 64;

// ---- The platform defines these. Only PE 0 calls those for files and memory. ----

void print(const char* text);
/// Ends the run on all PEs.
[[noreturn]] void exit(int status);

/// Reads up to `capacity` bytes. Returns the file's whole size, or -1 if it cannot be read.
std::int64_t read_file(const char* path, void* to, std::size_t capacity);
bool write_file(const char* path, const void* from, std::size_t bytes);
bool rename_file(const char* from, const char* to);
void remove_file(const char* path);

enum class Edge : std::uint8_t { start, end };

/// Memory, or null. If the platform can, it faults on an access just past
/// `guarded`. A size that is a multiple of 2, 4 or 8 gets at least that alignment.
std::uint8_t* allocate(std::size_t bytes, Edge guarded);
/// Frees an allocation. The runtime frees the latest first. A platform may leave it out, and then
/// needs more memory for the checks.
void release(std::uint8_t* data, std::size_t bytes);
/// Whether nothing was written just past this edge. True where such a write would have faulted.
bool edge_intact(const std::uint8_t* data, std::size_t bytes, Edge edge);

enum class Place : std::uint8_t { before, inside, after };

/// Makes the calling PE trap, from now on, when it writes there relative to this allocation. It
/// only serves to name a faulty instruction, so a platform may leave it out. Every PE calls it.
void forbid_writes(const std::uint8_t* data, std::size_t bytes, Place place);

unsigned available_pes();
/// Runs `entry(index)` on `count` PEs, the caller being PE 0, and returns when all have.
void run_pes(unsigned count, void (*entry)(unsigned index));
/// Waits for all running PEs. What any wrote before is visible to all afterwards.
void barrier();

/// Either the first two, or the time.
struct Counts {
  std::uint64_t cycles = 0;
  std::uint64_t instructions = 0;
  std::uint64_t nanoseconds = 0;
};

/// The calling PE's running counts, for `mxkit bench --launcher`. Every PE calls it. A platform in
/// machine mode may leave it out, and gets `mcycle` and `minstret`.
Counts read_counters();

// ---- The runtime defines these for the platform to call. ----

/// Runs the case on PE 0 and returns the exit status. Words without `=` are ignored.
int run_driver(int count, const char* const* words);
/// Reports a trap and exits. `address` is the memory address, where the trap has one, and `ra` the
/// register of that name.
[[noreturn]] void report_trap(const char* cause, std::uintptr_t pc, std::uintptr_t address,
                              unsigned pe, std::uintptr_t ra = 0);

}  // namespace mxkit::platform
