/// The few C library functions that compilers call by themselves. Built with -fno-builtin.
#include <cstddef>
#include <cstdint>

extern "C" {

void* memmove(void* to, const void* from, std::size_t bytes) {
  auto* target = static_cast<std::uint8_t*>(to);
  const auto* source = static_cast<const std::uint8_t*>(from);
  if (target <= source) {
    for (std::size_t index = 0; index < bytes; ++index) target[index] = source[index];
  } else {
    while (bytes-- != 0) target[bytes] = source[bytes];
  }
  return to;
}

void* memcpy(void* to, const void* from, std::size_t bytes) { return memmove(to, from, bytes); }

void* memset(void* to, int value, std::size_t bytes) {
  for (std::size_t index = 0; index < bytes; ++index)
    static_cast<std::uint8_t*>(to)[index] = static_cast<std::uint8_t>(value);
  return to;
}

int memcmp(const void* a, const void* b, std::size_t bytes) {
  for (std::size_t index = 0; index < bytes; ++index) {
    const int difference =
        static_cast<const std::uint8_t*>(a)[index] - static_cast<const std::uint8_t*>(b)[index];
    if (difference != 0) return difference;
  }
  return 0;
}

int bcmp(const void* a, const void* b, std::size_t bytes) { return memcmp(a, b, bytes); }

std::size_t strlen(const char* text) {
  std::size_t length = 0;
  while (text[length] != '\0') ++length;
  return length;
}

}  // extern "C"
