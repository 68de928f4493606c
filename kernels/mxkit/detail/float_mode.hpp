/// Keeps floating-point results independent of the caller and of compiler flags.
#pragma once

#if !defined(__riscv) && !(defined(__x86_64__) && defined(__GNUC__))
#include <cfenv>
#endif

#ifdef __FAST_MATH__
#error "mxkit: -ffast-math changes result bytes; build this file with -fno-fast-math"
#endif
// Together with unsafe math, of which clang gives no sign, it changes results despite the pragmas.
#if defined(__clang__) && __FINITE_MATH_ONLY__
#error "mxkit: -ffinite-math-only changes result bytes; build this file with -fno-finite-math-only"
#endif

/// These surround all scalar floating-point arithmetic, so that -freciprocal-math and its like
/// cannot reach it. Clang gives no sign of those flags; GCC does, and has no such pragma.
#if defined(__clang__)
#define MXKIT_DETAIL_IEEE_BEGIN _Pragma("float_control(precise, on, push)")
#define MXKIT_DETAIL_IEEE_END _Pragma("float_control(pop)")
#elif defined(__RECIPROCAL_MATH__) || defined(__ASSOCIATIVE_MATH__) || defined(__NO_SIGNED_ZEROS__)
#error "mxkit: unsafe math changes result bytes; build this file with -fno-fast-math"
#else
#define MXKIT_DETAIL_IEEE_BEGIN
#define MXKIT_DETAIL_IEEE_END
#endif

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

template <class Body>
[[gnu::noinline]] void call_out_of_line(Body& body) {
  body();
}

/// Runs `body` rounding to nearest even and keeping subnormals, then restores the caller's mode.
/// The compiler does not know that arithmetic reads the mode, so only a real call keeps the
/// arithmetic between the two writes.
template <class Body>
inline void with_nearest_even(Body body) {
#ifdef __riscv_flen
  unsigned long saved = 0;
  asm volatile("fsrmi %0, 0" : "=r"(saved) : : "memory");
  call_out_of_line(body);
  asm volatile("fsrm %0" : : "r"(saved) : "memory");
#elif defined(__riscv)
  body();
#elif defined(__x86_64__) && defined(__GNUC__)
  const unsigned default_mode = 0x1F80;
  unsigned saved = 0;
  asm volatile("stmxcsr %0" : "=m"(saved) : : "memory");
  asm volatile("ldmxcsr %0" : : "m"(default_mode) : "memory");
  call_out_of_line(body);
  asm volatile("ldmxcsr %0" : : "m"(saved) : "memory");
#else
  std::fenv_t saved;
  std::fegetenv(&saved);
  std::fesetenv(FE_DFL_ENV);
  call_out_of_line(body);
  std::fesetenv(&saved);
#endif
}

/// A product that the compiler cannot fuse into a following sum.
inline float unfused_product(float a, float b) {
  const volatile float product = a * b;
  return product;
}

/// A quotient that is to be tested for overflow. From such a test, GCC 14 would wrongly infer that
/// the divisor is zero.
inline float opaque_quotient(float a, float b) {
  const volatile float quotient = a / b;
  return quotient;
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
