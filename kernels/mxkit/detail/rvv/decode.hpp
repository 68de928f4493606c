/// RVV back end: decoding bytes by a table, and filling and multiplying floats.
#pragma once

#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

/// For vector loads and stores, which can then move floats on a core without vector floats.
inline const uint32_t* words_of(const float* floats) {
  return reinterpret_cast<const uint32_t*>(floats);
}
inline uint32_t* words_of(float* floats) { return reinterpret_cast<uint32_t*>(floats); }

template <class T, class Bytes>
MXKIT_DETAIL_INLINE auto look_up(const T* table, Bytes codes, size_t vl) {
  return __riscv_vluxei16(table, mul_widening(codes, uint8_t{sizeof(T)}, vl), vl);
}

/// Decodes `count` bytes, `code_stride` apart, into floats `stride` apart.
inline void decode_span(Rvv, const CodeTable& table, const uint8_t* codes, size_t code_stride,
                        size_t count, float* to, size_t stride) {
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    const auto lanes = load<U8<m2>>(codes + (first * code_stride), code_stride, vl);
    store(words_of(to + (first * stride)), stride, look_up(words_of(table.values), lanes, vl), vl);
  });
}

inline void fill_floats(Rvv, float* values, size_t count, float value) {
  if (count == 0) return;
  const auto lanes = U32<m2>::splat(bits_of(value), step_of<m2>());
  for_each_step(count, step_of<m2>(),
                [&](size_t first, size_t vl) { store(words_of(values + first), lanes, vl); });
}

#if __riscv_v_elen_fp >= 32
inline void multiply_span(Rvv, float* values, size_t count, float factor) {
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    store(values + first, fmul(F32<m2>::load(values + first, vl), factor, vl), vl);
  });
}
#endif

}  // namespace mxkit::detail::rvv
