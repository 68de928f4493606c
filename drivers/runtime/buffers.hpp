/// A driver's buffers. `run_case` runs in two passes that place and poison them differently.
#pragma once

#include <span>

#include "mxkit/driver.hpp"
#include "text.hpp"

namespace mxkit::driver::detail {

inline constexpr std::size_t most_buffers = 24;

enum class Pass : std::uint8_t { result, check };

constexpr std::uint8_t poison_of(Pass pass) { return pass == Pass::result ? 0xA5 : 0x5A; }

struct Buffer {
  Role role = Role::input;
  Text file;
  std::size_t bytes = 0;
  std::uint8_t* data = nullptr;  ///< What the kernel has in this pass.
  /// An input as it was read, or an output as the result pass left it.
  std::uint8_t* kept = nullptr;
};

void begin_pass(Pass pass);
Pass current_pass();
std::span<Buffer> buffers();

/// Memory for the runtime's own records about a buffer.
std::uint8_t* allocate_like(const Buffer& buffer);

/// Either every output file appears whole, or the program fails.
void write_outputs();

}  // namespace mxkit::driver::detail
