/// Buffers without virtual memory: canaries at both ends stand in for guard pages.
#include <cstring>

#include "board.hpp"

namespace mxkit::platform {
namespace {

constexpr std::size_t canary_bytes = 1024;
constexpr std::uint8_t canary = 0xC3;

std::uint8_t* next_free = nullptr;
std::size_t bytes_free = 0;

constexpr std::size_t with_canaries(std::size_t bytes) {
  return ((bytes + 63) / 64 * 64) + (2 * canary_bytes);
}

bool has_supervisor_mode() {
  unsigned long extensions = 0;
  asm volatile("csrr %0, misa" : "=r"(extensions));
  return ((extensions >> ('S' - 'A')) & 1) != 0;
}

}  // namespace

void baremetal::set_heap(std::uint8_t* start, std::size_t bytes) {
  next_free = start;
  bytes_free = bytes;
}

std::uint8_t* allocate(std::size_t bytes, Edge) {
  const std::size_t taken = with_canaries(bytes);
  if (taken > bytes_free) return nullptr;
  std::uint8_t* data = next_free + canary_bytes;
  std::memset(next_free, canary, canary_bytes);
  std::memset(data + bytes, canary, canary_bytes);
  next_free += taken;
  bytes_free -= taken;
  return data;
}

/// What lies beneath a driver's own allocation stays taken.
void release(std::uint8_t* data, std::size_t bytes) {
  if (data - canary_bytes + with_canaries(bytes) != next_free) return;
  next_free -= with_canaries(bytes);
  bytes_free += with_canaries(bytes);
}

bool edge_intact(const std::uint8_t* data, std::size_t bytes, Edge edge) {
  const std::uint8_t* first = edge == Edge::start ? data - canary_bytes : data + bytes;
  return *first == canary && std::memcmp(first, first + 1, canary_bytes - 1) == 0;
}

/// Through physical memory protection, which covers whole words and binds machine mode once locked.
void forbid_writes(const std::uint8_t* data, std::size_t bytes, Place place) {
  const auto start = reinterpret_cast<std::uintptr_t>(data);
  const std::uintptr_t edges[] = {start - canary_bytes, start, start + bytes,
                                  start + bytes + canary_bytes};
  const std::uintptr_t first_word = (edges[static_cast<int>(place)] + 3) / 4;
  const std::uintptr_t end_word = edges[static_cast<int>(place) + 1] / 4;
  constexpr std::uintptr_t locked_readable_range = 0x89;
  asm volatile("csrw pmpaddr0, %0; csrw pmpaddr1, %1; csrw pmpcfg0, %2"
               :
               : "r"(first_word), "r"(end_word), "r"(locked_readable_range << 8)
               : "memory");
  // Only a core that translates addresses may have cached the old rights, or has this instruction.
  if (has_supervisor_mode()) asm volatile("sfence.vma" : : : "memory");
}

}  // namespace mxkit::platform
