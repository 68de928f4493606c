/// What the files of the bare-metal platform offer each other.
#pragma once

#include "mxkit/platform.hpp"

namespace mxkit::platform::baremetal {

struct Machine {
  unsigned harts = 0;
  std::uintptr_t memory_end = 0;
};

Machine read_device_tree(const std::uint8_t* tree);

void set_heap(std::uint8_t* start, std::size_t bytes);

/// Splits the host's command line into `words`, and returns how many there are.
int read_command_line(const char** words, int capacity);

}  // namespace mxkit::platform::baremetal
