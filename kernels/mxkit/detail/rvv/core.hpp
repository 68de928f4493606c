/// RVV back end: what is known of the core. It changes which instructions run, and never a result.
#pragma once

#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

struct Core {
  size_t vlen = 0;              ///< 0 if the build names no core.
  bool gathers_slowly = false;  ///< Its `vrgather` takes about a cycle for each element.
};

/// What `-DMXKIT_CORE=` may name.
namespace cores {
inline constexpr Core spacemit_x60{.vlen = 256};
inline constexpr Core spacemit_x100{.vlen = 256};
inline constexpr Core spacemit_a100{.vlen = 1024};
inline constexpr Core sifive_p670{.vlen = 128};
inline constexpr Core sifive_x280{.vlen = 512, .gathers_slowly = true};
}  // namespace cores

#ifdef MXKIT_CORE
inline constexpr Core named_core = cores::MXKIT_CORE;
#else
inline constexpr Core named_core;
#endif

inline constexpr size_t shortest_vlen = __riscv_v_min_vlen;
MXKIT_DETAIL_INLINE size_t vlen() { return 8 * Vec<uint8_t, m1>::lanes(); }

/// Unless the build says, a core with a VLEN of 512 is taken for an X280.
constexpr bool gathers_slowly_at([[maybe_unused]] size_t vlen) {
#ifdef MXKIT_SLOW_GATHERS
  return MXKIT_SLOW_GATHERS != 0;
#else
  return named_core.vlen != 0 ? named_core.gathers_slowly : vlen == cores::sifive_x280.vlen;
#endif
}
MXKIT_DETAIL_INLINE bool gathers_slowly() { return gathers_slowly_at(vlen()); }

}  // namespace mxkit::detail::rvv
