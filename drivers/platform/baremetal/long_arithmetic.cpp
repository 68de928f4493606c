/// The 64-bit operations that compilers call for on rv32, where no libgcc may be at hand.
#include <cstdint>

#if __riscv_xlen == 32

namespace {

struct Division {
  std::uint64_t quotient;
  std::uint64_t remainder;
};

Division divide(std::uint64_t dividend, std::uint64_t divisor) {
  Division result{dividend, 0};
  for (int bit = 0; bit < 64; ++bit) {
    const bool overflows = result.remainder >> 63 != 0;
    result.remainder = (result.remainder << 1) | (result.quotient >> 63);
    result.quotient <<= 1;
    if (overflows || result.remainder >= divisor) {
      result.remainder -= divisor;
      result.quotient |= 1;
    }
  }
  return result;
}

}  // namespace

extern "C" [[gnu::weak]] std::uint64_t __udivdi3(std::uint64_t dividend, std::uint64_t divisor) {
  return divide(dividend, divisor).quotient;
}

extern "C" [[gnu::weak]] std::uint64_t __umoddi3(std::uint64_t dividend, std::uint64_t divisor) {
  return divide(dividend, divisor).remainder;
}

#endif
