/// Writing a driver: a program that runs one kernel on a case directory.
///
/// A driver defines `run_case`. It reads arguments, asks for buffers and calls `launch` once. The
/// runtime starts the PEs, checks what they did, and writes the outputs. Any function here that
/// finds a problem prints it and ends the program with status 2.
#pragma once

#include <type_traits>

#include "mxkit/types.hpp"

/// Each PE calls these around its kernel call, for tracers and simulators.
extern "C" void mxkit_kernel_begin();
extern "C" void mxkit_kernel_end();
/// Between those, it calls these around each wait for the other PEs.
extern "C" void mxkit_wait_begin();
extern "C" void mxkit_wait_end();

namespace mxkit::driver {

/// Defined by the driver and called on PE 0: once for the result, and again for each check.
void run_case();

/// Whether there is an argument `key=value`.
bool has(const char* key);
/// The value of the argument `key=value`.
const char* text(const char* key);
bool is(const char* key, const char* value);
/// Refuses the case unless the argument has this value.
void require(const char* key, const char* value);
/// Refuses the case because of this argument.
[[noreturn]] void refuse(const char* key);
/// Decimal, or hexadecimal after `0x`.
std::uint64_t number(const char* key);
/// A `number` that counts something in memory. One that is too large for this CPU is refused.
std::size_t size_argument(const char* key);
struct SizePair {
  std::size_t rows;
  std::size_t columns;
};
/// Two such sizes in decimal, as in `128x32`.
SizePair size_pair_argument(const char* key);
/// Passed as fp32 bits, so that no decimal conversion stands between reference and kernel.
float real(const char* key);
unsigned pe_count();

/// Where the rows of a matrix lie, in elements of its buffer.
struct Pitch {
  std::size_t rows;
  std::size_t columns;
  std::size_t stride;
};

/// For a kernel that takes a row stride. It is `columns` for the result; in one of the checks the
/// rows have gaps, which hold NaN and must not be written. A gap is a multiple of `unit`. Pass
/// the result to `input` or `output`.
Pitch pitch_of(std::size_t rows, std::size_t columns, std::size_t unit = 1);
/// Asks for a check in which buffers have only their element's alignment. Call it before `input`.
void try_unaligned_buffers();
/// Asks for a check that the outputs do not change when `frm` rounds up or down.
void try_rounding_modes();

namespace detail {
enum class Role : std::uint8_t { input, output, scratch };
void* buffer(Role role, const char* name, const Pitch& pitch, std::size_t size);
void set_arguments(int count, const char* const* words);
void check_addressable(bool fits);
void launch(Status (*call)(const void* kernel, Pe pe), const void* kernel, bool has_vectors);
}  // namespace detail

/// The contents of `NAME_input.bin`, or of `input.bin` without a name, which must have this size.
template <class T>
const T* input(const Pitch& pitch, const char* name = "") {
  return static_cast<const T*>(detail::buffer(detail::Role::input, name, pitch, sizeof(T)));
}
template <class T>
const T* input(std::size_t count, const char* name = "") {
  return input<T>(Pitch{1, count, count}, name);
}

/// A poisoned buffer that becomes `NAME_output.bin`, or `output.bin` without a name.
template <class T = std::uint8_t>
T* output(const Pitch& pitch, const char* name = "") {
  return static_cast<T*>(detail::buffer(detail::Role::output, name, pitch, sizeof(T)));
}
template <class T = std::uint8_t>
T* output(std::size_t count, const char* name = "") {
  return output<T>(Pitch{1, count, count}, name);
}

/// A poisoned buffer that the PEs share and that is not kept.
template <class T>
T* scratch(std::size_t count) {
  return static_cast<T*>(
      detail::buffer(detail::Role::scratch, "scratch", {1, count, count}, sizeof(T)));
}

/// The `sync` of kernels whose PEs exchange results. They must wait for each other in no other
/// way, because the checks run them one at a time.
struct Barrier {
  Pe pe;
  void operator()() const;
};

/// Makes it a fault if the kernel calls its `Barrier` more often. Call it before `launch`.
void limit_waits(unsigned most);

/// Calls `kernel(pe)` on every PE. It may return a `Status`.
template <class Kernel>
void launch(const Kernel& kernel) {
  const auto call = [](const void* erased, Pe pe) {
    const Kernel& typed = *static_cast<const Kernel*>(erased);
    if constexpr (std::is_void_v<decltype(typed(pe))>) {
      typed(pe);
      return Status::ok;
    } else {
      return typed(pe);
    }
  };
#ifdef __riscv_vector
  detail::launch(call, &kernel, true);
#else
  detail::launch(call, &kernel, false);
#endif
}

}  // namespace mxkit::driver
