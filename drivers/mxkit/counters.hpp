/// Reading a core's counters, for a platform's `read_counters`.
#pragma once

#include "mxkit/platform.hpp"

namespace mxkit::platform {

/// The numbers of `mcycle` and of `cycle`. Each has its count of instructions two further on.
inline constexpr int machine_counters = 0xB00;
inline constexpr int user_counters = 0xC00;

template <int Number>
unsigned long read_register() {
  unsigned long value = 0;
  asm volatile("csrr %0, %1" : "=r"(value) : "i"(Number) : "memory");
  return value;
}

template <int Number>
std::uint64_t read_counter() {
#if __riscv_xlen == 32
  // The lower half may carry between the two reads.
  constexpr int upper_half = Number + 0x80;
  while (true) {
    const std::uint64_t upper = read_register<upper_half>();
    const std::uint64_t lower = read_register<Number>();
    if (upper == read_register<upper_half>()) return (upper << 32) | lower;
  }
#else
  return read_register<Number>();
#endif
}

template <int Counters>
Counts read_counter_registers() {
  return {.cycles = read_counter<Counters>(), .instructions = read_counter<Counters + 2>()};
}

}  // namespace mxkit::platform
