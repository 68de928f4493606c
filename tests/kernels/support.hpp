/// What the kernel tests share.
#pragma once

#include <gtest/gtest.h>

#include <barrier>
#include <bit>
#include <functional>
#include <random>
#include <thread>
#include <vector>

#include "mxkit/mxkit.hpp"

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

/// Runs the kernel on a thread for each PE.
inline void run_together(unsigned count, const std::function<Status(Pe, Sync)>& kernel) {
  std::barrier meeting(count);
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (unsigned index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      EXPECT_EQ(kernel({index, count}, [&] { meeting.arrive_and_wait(); }), Status::ok);
    });
  }
}

/// Runs `body` with the caller's rounding modes set to something else, and checks that `frm`
/// comes back as it was. Only RISC-V kernels promise this.
inline void under_rounding_mode([[maybe_unused]] unsigned long mode,
                                const std::function<void()>& body) {
#ifdef __riscv_vector
  asm volatile("fsrm %0\ncsrw vxrm, %1" : : "r"(mode), "r"(mode % 4) : "memory");
  body();
  unsigned long after = 0;
  asm volatile("fsrmi %0, 0" : "=r"(after) : : "memory");
  EXPECT_EQ(after, mode);
#else
  body();
#endif
}

}  // namespace mxkit::test
