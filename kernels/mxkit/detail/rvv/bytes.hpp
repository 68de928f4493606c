/// RVV back end: moving scale bytes, and packing and unpacking codes.
#pragma once

#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

inline void scatter_bytes(Rvv, uint8_t* to, size_t stride, const uint8_t* from, size_t count) {
  using Bytes = Vec<uint8_t, m1>;
  for_each_step(count, Bytes::lanes(), [&](size_t first, size_t vl) {
    store(to + (first * stride), stride, Bytes::load(from + first, vl), vl);
  });
}

inline void zero_bytes(Rvv, uint8_t* to, size_t stride, size_t count) {
  using Bytes = Vec<uint8_t, m1>;
  for_each_step(count, Bytes::lanes(), [&](size_t first, size_t vl) {
    store(to + (first * stride), stride, Bytes::splat(0, vl), vl);
  });
}

/// Stores `vl` codes from `to` on, packed if they have 4 bits.
template <Format F, class Codes>
MXKIT_DETAIL_INLINE void store_codes(uint8_t* to, Codes codes, size_t vl) {
  if constexpr (spec_of(F).packed()) {
    if (vl % 2 != 0) [[unlikely]] {
      codes = zero_from<uint8_t>(codes, vl, vl + 1);
    }
    // As a 16-bit lane a pair is 0x0H0L: its low byte is 0x0L, and four bits up it has 0xH0.
    const size_t pairs = (vl + 1) / 2;
    const auto halves = view<uint16_t>(codes);
    store(to, add_saturating(narrow(halves, 0, pairs), narrow(halves, 4, pairs), pairs), pairs);
  } else {
    store(to, codes, vl);
  }
}

/// Loads `vl` codes, one to a lane.
template <int W>
MXKIT_DETAIL_INLINE auto load_codes(bool packed, const uint8_t* from, size_t vl) {
  if (!packed) return U8<W>::load(from, vl);
  const size_t pairs = (vl + 1) / 2;
  const auto bytes = U8<W - 1>::load(from, pairs);
  const auto high = mul_widening(bit_and(bytes, 0xF0, pairs), 16, pairs);
  return view<uint8_t>(add_widening(high, bit_and(bytes, 0x0F, pairs), pairs));
}

}  // namespace mxkit::detail::rvv
