/// What the kernel tests share.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfenv>
#include <functional>
#include <random>
#include <thread>
#include <vector>

#include "mxkit/mxkit.hpp"
#include "platform/baremetal/meeting.hpp"

namespace mxkit::test {

using Bytes = std::vector<std::uint8_t>;
using Scalar = detail::scalar::Scalar;
inline constexpr std::uint8_t poison = 0xA5;

inline float from_bits(std::uint32_t bits) { return std::bit_cast<float>(bits); }

/// The values, then zeros up to `size`.
template <class T>
std::vector<T> padded(std::vector<T> values, std::size_t size) {
  values.resize(size);
  return values;
}

/// Random signs and mantissas over 16 binades; one in `rare` has wholly random bits.
template <class T>
std::vector<T> random_values(std::size_t count, unsigned seed, unsigned rare = 997) {
  std::mt19937 random(seed);
  std::vector<T> values(count);
  for (T& value : values) {
    const auto bits = static_cast<std::uint32_t>(random());
    detail::scalar::store_value(&value, from_bits((bits & 0x87FF'FFFF) | 0x3800'0000));
    if (random() % rare == 0) value = std::bit_cast<T>(static_cast<detail::BitsOf<T>>(random()));
  }
  return values;
}

template <class T>
Bytes bytes_of(const std::vector<T>& values) {
  const auto* first = reinterpret_cast<const std::uint8_t*>(values.data());
  return {first, first + (values.size() * sizeof(T))};
}

using Sync = std::function<void()>;

/// Runs the kernel on a thread for each PE. They meet at the bare-metal barrier.
inline void run_together(unsigned count, const std::function<Status(Pe, Sync)>& kernel) {
  platform::baremetal::Meeting meeting;
  const auto sleep = [](const platform::baremetal::Counter& counter, unsigned value) {
    while (counter.read() == value) std::this_thread::yield();
  };
  const Sync sync = [&] { meeting.attend(count, [] {}, sleep); };
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned index = 0; index < count; ++index) {
    threads.emplace_back([&, index] { EXPECT_EQ(kernel({index, count}, sync), Status::ok); });
  }
}

/// Whether fp32 sums round to nearest even just now: each other mode moves one of these two ties.
inline bool rounds_to_nearest_even() {
  const volatile float tie = 0x1p-24F;
  const volatile float even = 1 + tie;
  const volatile float odd = (1 + 0x1p-23F) + tie;
  return even == 1 && odd == 1 + 0x1p-22F;
}

/// Runs `body` with the caller's rounding modes set to something else, and checks that they took
/// hold and came back as they were. `mode` counts from 1 to 4, as `frm` does.
inline void under_rounding_mode(unsigned long mode, const std::function<void()>& body) {
#ifdef __riscv_vector
  asm volatile("fsrm %0\ncsrw vxrm, %1" : : "r"(mode), "r"(mode % 4) : "memory");
  const auto restore = [] {
    unsigned long before = 0;
    asm volatile("fsrmi %0, 0" : "=r"(before) : : "memory");
    return before;
  };
#elif defined(__x86_64__)
  mode = std::array{FE_UPWARD, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD}.at(mode - 1);
  std::fesetround(static_cast<int>(mode));
  const auto restore = [] {
    const auto before = static_cast<unsigned long>(std::fegetround());
    std::fesetround(FE_TONEAREST);
    return before;
  };
#else
  const auto restore = [mode] { return mode; };
  GTEST_SKIP() << "only RISC-V and x86-64 kernels set their own rounding mode";
#endif
  EXPECT_FALSE(rounds_to_nearest_even());
  body();
  EXPECT_FALSE(rounds_to_nearest_even());
  EXPECT_EQ(restore(), mode);
}

}  // namespace mxkit::test
