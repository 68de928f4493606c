/// RVV back end: moving scale bytes, and packing and unpacking codes.
#pragma once

#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

inline void copy_bytes(Rvv, uint8_t* to, size_t stride, const uint8_t* from, size_t from_stride,
                       size_t count) {
  using Bytes = Vec<uint8_t, m1>;
  for_each_step(count, Bytes::lanes(), [&](size_t first, size_t vl) {
    store(to + (first * stride), stride, load<Bytes>(from + (first * from_stride), from_stride, vl),
          vl);
  });
}

inline void copy_rows(Rvv, ByteRows<uint8_t> to, ByteRows<const uint8_t> from, size_t count) {
  using Bytes = Vec<uint8_t, m2>;
  for_each_step(to.length, Bytes::lanes(), [&](size_t first, size_t vl) {
    const size_t start = lesser(first, from.length);
    const size_t present = lesser(vl, from.length - start);
    auto bytes = Bytes::splat(0, vl);
    const uint8_t* source = from.first + start;
    uint8_t* target = to.first + first;
    for (size_t left = count; left != 0; --left, source += from.stride, target += to.stride) {
      bytes = __riscv_vle8_tu(bytes, source, present);
      store(target, bytes, vl);
    }
  });
}

inline void zero_bytes(Rvv, uint8_t* to, size_t stride, size_t count) {
  using Bytes = Vec<uint8_t, m1>;
  for_each_step(count, Bytes::lanes(), [&](size_t first, size_t vl) {
    store(to + (first * stride), stride, Bytes::splat(0, vl), vl);
  });
}

/// Lanes of twice the width of `T`, with `low` and `high` for halves.
template <class T, class Lanes>
MXKIT_DETAIL_INLINE auto side_by_side(Lanes low, Lanes high, size_t vl) {
  return __riscv_vwmaccu(__riscv_vwaddu_vv(low, high, vl), static_cast<T>(~0U), high, vl);
}

/// Stores `vl` codes from `to` on, packed if they have 4 bits.
template <Format F, class Codes>
MXKIT_DETAIL_INLINE void store_codes(uint8_t* to, Codes codes, size_t vl) {
  if constexpr (spec_of(F).has_nibbles()) {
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

/// The two codes of each of `vl` bytes, one to a lane.
template <class Bytes>
MXKIT_DETAIL_INLINE auto unpack_codes(Bytes bytes, size_t vl) {
  // The byte has 16 of the 256 that its high code needs.
  const auto high = mul_widening(shift_right(bytes, 4, vl), 256 - 16, vl);
  return view<uint8_t>(add_widening(high, bytes, vl));
}

/// Loads `vl` codes, one to a lane.
template <int W>
MXKIT_DETAIL_INLINE auto load_codes(bool nibbles, const uint8_t* from, size_t vl) {
  const size_t pairs = (vl + 1) / 2;
  return nibbles ? unpack_codes(U8<W - 1>::load(from, pairs), pairs) : U8<W>::load(from, vl);
}

}  // namespace mxkit::detail::rvv
