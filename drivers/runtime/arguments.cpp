/// The program's `key=value` words.
#include <bit>

#include "mxkit/driver.hpp"
#include "text.hpp"

namespace mxkit::driver {
namespace {

int word_count = 0;
const char* const* all_words = nullptr;

/// What follows `prefix` in `word`, or null.
const char* after(const char* word, const char* prefix) {
  for (; *prefix != '\0'; ++word, ++prefix) {
    if (*word != *prefix) return nullptr;
  }
  return word;
}

/// Null if there is no such argument.
const char* value_of(const char* key) {
  for (int index = word_count - 1; index >= 0; --index) {
    const char* rest = after(all_words[index], key);
    if (rest != nullptr && *rest == '=') return rest + 1;
  }
  return nullptr;
}

unsigned digit_value(char digit) {
  if (digit >= '0' && digit <= '9') return static_cast<unsigned>(digit - '0');
  return digit >= 'a' && digit <= 'f' ? static_cast<unsigned>(digit - 'a') + 10 : 16;
}

template <class... Pieces>
[[noreturn]] void refuse_case(const char* key, const Pieces&... served) {
  detail::fail("this ELF has no kernel for ", key, "=", text(key), served...,
               "; if your kernel serves one value of an option, give that option too");
}

}  // namespace

void detail::set_arguments(int count, const char* const* words) {
  word_count = count;
  all_words = words;
}

bool has(const char* key) { return value_of(key) != nullptr; }

const char* text(const char* key) {
  if (const char* value = value_of(key)) return value;
  detail::fail(
      "the argument ", key,
      "= is missing; `mxkit exec` passes a case's arguments, and a launcher must hand on {args}");
}

bool is(const char* key, const char* value) {
  const char* rest = after(text(key), value);
  return rest != nullptr && *rest == '\0';
}

void refuse(const char* key) { refuse_case(key); }

void require(const char* key, const char* value) {
  if (!is(key, value)) refuse_case(key, "; it serves ", key, "=", value);
}

std::uint64_t number(const char* key) {
  const char* hexadecimal = after(text(key), "0x");
  const char* digits = hexadecimal != nullptr ? hexadecimal : text(key);
  const unsigned base = hexadecimal != nullptr ? 16 : 10;
  std::uint64_t value = 0;
  do {
    const unsigned digit = digit_value(*digits);
    if (digit >= base || value > (UINT64_MAX - digit) / base) {
      detail::fail(key, "=", text(key), " is not a whole number of at most 64 bits");
    }
    value = (value * base) + digit;
  } while (*++digits != '\0');
  return value;
}

std::size_t size_argument(const char* key) {
  const std::uint64_t size = number(key);
  if (size > PTRDIFF_MAX)
    detail::fail(key, "=", text(key), " is too large to address in ", 8 * sizeof(void*), " bits");
  return static_cast<std::size_t>(size);
}

SizePair size_pair_argument(const char* key) {
  const char* next = text(key);
  const auto size_before = [&](char end) {
    const char* const first = next;
    std::size_t size = 0;
    for (; digit_value(*next) < 10 && size < PTRDIFF_MAX / 10; ++next)
      size = (size * 10) + digit_value(*next);
    if (next == first || *next != end)
      detail::fail(key, "=", text(key), " is not two sizes, such as 128x32");
    ++next;
    return size;
  };
  return {size_before('x'), size_before('\0')};
}

float real(const char* key) {
  if (after(text(key), "0x") == nullptr || number(key) > UINT32_MAX) {
    detail::fail(key, "=", text(key), " is not the bits of an fp32 number, such as 0x3f800000");
  }
  return std::bit_cast<float>(static_cast<std::uint32_t>(number(key)));
}

unsigned pe_count() {
  const std::uint64_t count = number("pe");
  if (count < 1 || count > platform::most_pes)
    detail::fail("pe=", count, " is not from 1 to ", platform::most_pes);
  if (count > platform::available_pes()) {
    detail::fail("too few harts: the case asks for ", count, " PEs and the machine has ",
                 platform::available_pes());
  }
  return static_cast<unsigned>(count);
}

}  // namespace mxkit::driver
