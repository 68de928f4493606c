/// Finds the harts and the end of memory in a flattened device tree.
#include <cstring>

#include "board.hpp"

namespace mxkit::platform::baremetal {
namespace {

enum Token : std::uint8_t { begin_node = 1, property = 3, end_of_tree = 9 };

std::uint64_t big_endian(const std::uint8_t* at, int bytes) {
  std::uint64_t value = 0;
  for (int index = 0; index < bytes; ++index) value = (value << 8) | at[index];
  return value;
}

bool starts_with(const std::uint8_t* text, const char* prefix) {
  return std::memcmp(text, prefix, std::strlen(prefix)) == 0;
}

std::size_t padded(std::size_t bytes) { return (bytes + 3) / 4 * 4; }

}  // namespace

Machine read_device_tree(const std::uint8_t* tree) {
  if (tree == nullptr || big_endian(tree, 4) != 0xD00D'FEED) {
    print("error: the board passed no device tree, so its harts and memory are unknown\n");
    exit(2);
  }
  const std::uint8_t* names = tree + big_endian(tree + 12, 4);
  const std::uint8_t* at = tree + big_endian(tree + 8, 4);
  Machine machine;
  bool in_memory_node = false;
  for (std::uint64_t token = 0; token != end_of_tree;) {
    token = big_endian(at, 4);
    at += 4;
    if (token == begin_node) {
      if (starts_with(at, "cpu@")) ++machine.harts;
      in_memory_node = starts_with(at, "memory@");
      at += padded(std::strlen(reinterpret_cast<const char*>(at)) + 1);
    } else if (token == property) {
      // The virt board gives an address and a size of two cells each.
      if (in_memory_node && starts_with(names + big_endian(at + 4, 4), "reg")) {
        const std::uint64_t last = big_endian(at + 8, 8) + big_endian(at + 16, 8) - 1;
        machine.memory_end =
            last < UINTPTR_MAX ? static_cast<std::uintptr_t>(last + 1) : UINTPTR_MAX;
      }
      at += 8 + padded(big_endian(at, 4));
    }
  }
  return machine;
}

}  // namespace mxkit::platform::baremetal
