/// Files, the command line and the exit status through RISC-V semihosting.
#include <concepts>
#include <cstring>

#include "board.hpp"

namespace mxkit::platform {
namespace {

enum class Call : std::uint8_t {
  open = 0x01,
  close = 0x02,
  write_text = 0x04,
  write = 0x05,
  read = 0x06,
  file_length = 0x0C,
  remove = 0x0E,
  rename = 0x0F,
  command_line = 0x15,
  exit_extended = 0x20,
};
constexpr int mode_read_binary = 1;
constexpr int mode_write_binary = 5;
constexpr int application_exit = 0x20026;

/// The host recognises these three instructions only uncompressed and within one page.
long ask_host(Call call, const void* argument) {
  register long a0 asm("a0") = static_cast<long>(call);
  register const void* a1 asm("a1") = argument;
  asm volatile(
      ".balign 16\n"
      ".option push\n"
      ".option norvc\n"
      "slli zero, zero, 0x1f\n"
      "ebreak\n"
      "srai zero, zero, 7\n"
      ".option pop"
      : "+r"(a0)
      : "r"(a1)
      : "memory");
  return a0;
}

std::uintptr_t as_word(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }
std::uintptr_t as_word(std::integral auto number) { return static_cast<std::uintptr_t>(number); }

template <class... Fields>
long host(Call call, Fields... fields) {
  std::uintptr_t block[] = {as_word(fields)...};
  return ask_host(call, block);
}

/// Reads and writes answer with the number of bytes that they did not move.
bool transfer_all(Call call, long file, const void* data, std::size_t bytes) {
  const auto* end = static_cast<const char*>(data) + bytes;
  while (bytes != 0) {
    const auto left = static_cast<std::size_t>(host(call, file, end - bytes, bytes));
    if (left >= bytes) return false;
    bytes = left;
  }
  return true;
}

}  // namespace

void print(const char* text) { ask_host(Call::write_text, text); }

void exit(int status) {
  while (true) host(Call::exit_extended, application_exit, status);
}

std::int64_t read_file(const char* path, void* to, std::size_t capacity) {
  const long file = host(Call::open, path, mode_read_binary, std::strlen(path));
  if (file < 0) return -1;
  const long size = host(Call::file_length, file);
  const auto bytes = static_cast<std::size_t>(size);
  const bool ok =
      size >= 0 && transfer_all(Call::read, file, to, bytes < capacity ? bytes : capacity);
  host(Call::close, file);
  return ok ? size : -1;
}

bool write_file(const char* path, const void* from, std::size_t bytes) {
  const long file = host(Call::open, path, mode_write_binary, std::strlen(path));
  if (file < 0) return false;
  const bool written = transfer_all(Call::write, file, from, bytes);
  return host(Call::close, file) == 0 && written;
}

bool rename_file(const char* from, const char* to) {
  return host(Call::rename, from, std::strlen(from), to, std::strlen(to)) == 0;
}

void remove_file(const char* path) { host(Call::remove, path, std::strlen(path)); }

int baremetal::read_command_line(const char** words, int capacity) {
  static char line[8192];
  if (host(Call::command_line, line, sizeof(line)) != 0) {
    print("error: the host gave no command line, or one that is too long\n");
    exit(2);
  }
  int count = 0;
  bool in_word = false;
  for (char* at = line; *at != '\0'; ++at) {
    if (*at != ' ' && !in_word && count < capacity) words[count++] = at;
    in_word = *at != ' ';
    if (!in_word) *at = '\0';
  }
  return count;
}

}  // namespace mxkit::platform
