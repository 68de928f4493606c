/// The yardstick's loops on RISC-V.
#pragma once

#include "mxkit/detail/rvv/values.hpp"
#include "mxkit/driver.hpp"

namespace mxkit::driver {

using namespace mxkit::detail::rvv;

/// The floor of any quantiser: load, narrow, store a byte.
template <class In>
void narrow_only(const In* values, std::uint8_t* bytes, std::size_t count) {
  constexpr int width = sizeof(In) == 2 ? m8 : m4;
  for_each_step(count, step_of<width>(), [&](std::size_t first, std::size_t vl) {
    const auto upper = narrow(load_bits<width>(values + first, 1, vl), 4 * sizeof(In), vl);
    if constexpr (sizeof(In) == 2) {
      store(bytes + first, upper, vl);
    } else {
      store(bytes + first, narrow(upper, 8, vl), vl);
    }
  });
}

#if __riscv_v_elen_fp >= 32
/// The ceiling of an fp32 matmul: independent `vfmacc`s on registers, `count` lanes in all.
inline void multiply_add_only(std::size_t count) {
  const std::size_t vl = F32<m2>::lanes();
  for (std::size_t left = count / (24 * vl); left != 0; --left) {
    asm volatile(
        "vsetvli zero, %0, e32, m4, ta, ma\n"
        ".rept 4\n"
        ".irp sum, v8, v12, v16, v20, v24, v28\n"
        "vfmacc.vf \\sum, %1, v4\n"
        ".endr\n"
        ".endr"
        :
        : "r"(vl), "f"(1.0F)
        : MXKIT_DETAIL_UPPER_VECTORS);
  }
}
#else
inline void multiply_add_only(std::size_t) { refuse("loop"); }
#endif

/// The ceiling of a matrix multiply that sums bytes in 16 bits, by `vwmacc`.
inline void multiply_add_bytes_only(std::size_t count) {
  const std::size_t vl = U8<m4>::lanes();
  for (std::size_t left = count / (24 * vl); left != 0; --left) {
    asm volatile(
        "vsetvli zero, %0, e8, m2, ta, ma\n"
        ".rept 4\n"
        ".irp sum, v8, v12, v16, v20, v24, v28\n"
        "vwmacc.vx \\sum, %0, v4\n"
        ".endr\n"
        ".endr"
        :
        : "r"(vl)
        : MXKIT_DETAIL_UPPER_VECTORS);
  }
}

}  // namespace mxkit::driver
