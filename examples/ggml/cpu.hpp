/// Whether this CPU can run the kernels. A file that includes this must be built for the oldest CPU
/// of its family.
#pragma once

#include <csetjmp>
#include <csignal>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace mxkit::ggml {

#ifdef __x86_64__

/// Null if it has all that is needed.
inline const char* what_the_cpu_lacks() {
  unsigned unread = 0;
  unsigned flags = 0;
  __get_cpuid(1, &unread, &unread, &flags, &unread);
  constexpr unsigned wanted = bit_F16C | bit_FMA | bit_MOVBE;
  const bool has_all = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") &&
                       (flags & wanted) == wanted;
  return has_all ? nullptr : "AVX2, or another part of x86-64-v3";
}

#elif defined(__riscv)

/// It tries an instruction, because Linux's V flag is also set for the incompatible draft 0.7 of
/// the extension, and QEMU 7.2 never sets it.
inline const char* what_the_cpu_lacks() {
  static sigjmp_buf after_trap;
  struct sigaction on_trap{};
  struct sigaction earlier{};
  on_trap.sa_handler = [](int) { siglongjmp(after_trap, 1); };
  sigaction(SIGILL, &on_trap, &earlier);
  volatile bool has_vectors = false;
  if (sigsetjmp(after_trap, 1) == 0) {
    // vsetvli lanes, zero, e64, m1, ta, ma. A core that rejects this setting gives no lanes.
    unsigned long lanes = 0;
    asm volatile(".insn i 0x57, 7, %0, zero, 0xD8" : "=r"(lanes));
    has_vectors = lanes >= 2;
  }
  sigaction(SIGILL, &earlier, nullptr);
  return has_vectors ? nullptr : "the vector extension, RVV 1.0";
}

#else
#error "mxkit has vector kernels for riscv64 and x86-64 only"
#endif

}  // namespace mxkit::ggml
