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

template <class... Pieces>
[[noreturn]] void fail(const Pieces&... pieces) {
  platform::print(Text("error: ", pieces..., "\n").chars());
  platform::exit(status_cannot_run);
}

/// The harness knows a trap by this tag, as it knows a fault by the next.
template <class... Pieces>
[[noreturn]] void fail_on_trap(const Pieces&... pieces) {
  platform::print(Text("trap: ", pieces..., "\n").chars());
  platform::exit(status_cannot_run);
}

template <class... Pieces>
void report_fault(const Pieces&... pieces) {
  platform::print(Text("fault: ", pieces..., "\n").chars());
}

inline void report_unchecked(const char* promise) {
  platform::print(Text("unchecked: ", promise, "\n").chars());
}

}  // namespace mxkit::driver::detail
