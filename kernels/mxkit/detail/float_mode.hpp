/// Keeps floating-point results independent of the caller and of compiler flags.
#pragma once

#ifdef __FAST_MATH__
#error "mxkit: -ffast-math changes result bytes; build this file with -fno-fast-math"
#endif

namespace mxkit::detail {

template <class Body>
[[gnu::noinline]] void call_out_of_line(Body& body) {
  body();
}

/// Runs `body` rounding to nearest even, then restores the caller's mode. The compiler does not
/// know that arithmetic reads the mode, so only a real call keeps the arithmetic between the two
/// writes. CPUs other than RISC-V and x86-64 must be in their default mode.
template <class Body>
inline void with_nearest_even(Body body) {
#ifdef __riscv_flen
  unsigned long saved = 0;
  asm volatile("fsrmi %0, 0" : "=r"(saved) : : "memory");
  call_out_of_line(body);
  asm volatile("fsrm %0" : : "r"(saved) : "memory");
#elif defined(__x86_64__) && defined(__GNUC__)
  constexpr unsigned rounding_control = 0x6000;
  unsigned saved = 0;
  asm volatile("stmxcsr %0" : "=m"(saved) : : "memory");
  const unsigned nearest = saved & ~rounding_control;
  asm volatile("ldmxcsr %0" : : "m"(nearest) : "memory");
  call_out_of_line(body);
  asm volatile("ldmxcsr %0" : : "m"(saved) : "memory");
#else
  body();
#endif
}

/// A product that the compiler cannot fuse into a following sum.
inline float unfused_product(float a, float b) {
  const volatile float product = a * b;
  return product;
}

}  // namespace mxkit::detail
