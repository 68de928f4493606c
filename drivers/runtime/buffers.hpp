/// A driver's buffers. `run_case` runs in passes that place and poison them differently.
#pragma once

#include <span>

#include "mxkit/driver.hpp"
#include "text.hpp"

namespace mxkit::driver::detail {

inline constexpr std::size_t most_buffers = 24;
/// A trap's address is put down to a buffer that is nearer than this.
inline constexpr std::uintptr_t trap_reach = 65536;

enum class Pass : std::uint8_t { result, check, stress };

/// Bytes of 0xFF are NaN in every value type, and as scales.
constexpr std::uint8_t poison_of(Pass pass) {
  return pass == Pass::result ? 0xA5 : pass == Pass::check ? 0x5A : 0xFF;
}

struct Buffer {
  Role role = Role::input;
  Text file;
  std::size_t bytes = 0;  ///< In its file.
  /// An input as it was read, or an output as the result pass left it.
  std::uint8_t* kept = nullptr;

  // What the kernel has in this pass, in bytes.
  std::uint8_t* data = nullptr;
  Pitch pitch = {};
  std::size_t lead = 0;    ///< From the allocation's start to `data`.
  std::size_t extent = 0;  ///< From `data` to the allocation's end.
};

void begin_pass(Pass pass);
Pass current_pass();
std::span<Buffer> buffers();

/// Memory for the runtime's own records about a buffer.
std::uint8_t* allocate_like(const Buffer& buffer);

/// Either every output file appears whole, or the program fails.
void write_outputs();

}  // namespace mxkit::driver::detail
