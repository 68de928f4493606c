/// Picks the back end. Operators walk the tensor and call back-end functions through a tag, which
/// is also part of each kernel's symbol: files built for different back ends can share a program.
#pragma once

#if defined(__riscv_vector) && !defined(MXKIT_SCALAR)
#if !defined(__riscv_v_intrinsic) || __riscv_v_intrinsic < 12000 || __riscv_v_elen_fp < 32
#error "mxkit: needs RVV 1.0 intrinsics (clang 19) and at least Zve32f; or define MXKIT_SCALAR"
#endif
#define MXKIT_DETAIL_RVV 1
#else
#define MXKIT_DETAIL_RVV 0
#endif

namespace mxkit::detail {

/// Spare items at the end of a buffer of per-group values: a vector load may run into them.
inline constexpr unsigned spread_slack = 32;

namespace scalar {
struct Scalar {};
}  // namespace scalar
namespace rvv {
struct Rvv {};
}  // namespace rvv

#if MXKIT_DETAIL_RVV
using Backend = rvv::Rvv;
#else
using Backend = scalar::Scalar;
#endif

}  // namespace mxkit::detail
