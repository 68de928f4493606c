/// Messages and file names without a C library.
#pragma once

#include "mxkit/platform.hpp"

namespace mxkit::driver::detail {

inline constexpr int status_cannot_run = 2;
/// The outputs were written, but the kernel broke its contract on the way.
inline constexpr int status_faulty_kernel = 3;

struct Hex {
  std::uint64_t value;
};

/// Strings and numbers joined, cut off at a fixed length.
class Text {
 public:
  template <class... Pieces>
  constexpr explicit Text(const Pieces&... pieces) {
    (append(pieces), ...);
  }
  [[nodiscard]] const char* chars() const { return chars_; }

 private:
  void append(const char* text) {
    while (*text != '\0' && length_ + 1 < sizeof(chars_)) chars_[length_++] = *text++;
  }
  void append(const Text& text) { append(text.chars()); }
  void append(Hex number) {
    append("0x");
    append(number.value, 16);
  }
  void append(std::uint64_t number, unsigned base = 10) {
    char digits[21] = {};
    char* first = digits + 20;
    do {
      *--first = "0123456789abcdef"[number % base];
      number /= base;
    } while (number != 0);
    append(first);
  }

  char chars_[256] = {};
  std::size_t length_ = 0;
};

/// Prints a line. The harness knows it by its tag: `error`, `trap`, `fault` or `unchecked`.
template <class... Pieces>
void report(const char* tag, const Pieces&... pieces) {
  platform::print(Text(tag, ": ", pieces..., "\n").chars());
}

template <class... Pieces>
[[noreturn]] void fail(const Pieces&... pieces) {
  report("error", pieces...);
  platform::exit(status_cannot_run);
}

}  // namespace mxkit::driver::detail
