/// RVV back end: from codes to values.
#pragma once

#include "mxkit/detail/code_tables.hpp"
#include "mxkit/detail/rvv/bytes.hpp"
#include "mxkit/detail/rvv/groups.hpp"
#include "mxkit/detail/rvv/values.hpp"

namespace mxkit::detail::rvv {

template <class Bytes>
MXKIT_DETAIL_INLINE auto look_up(const float* table, Bytes codes, size_t vl) {
  return __riscv_vluxei16(table, mul_widening(codes, uint8_t{sizeof(float)}, vl), vl);
}

/// Decodes `count` bytes, `code_stride` apart, into floats `stride` apart.
inline void decode_span(Rvv, const CodeTable& table, const uint8_t* codes, size_t code_stride,
                        size_t count, float* to, size_t stride) {
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    const auto lanes = load<U8<m2>>(codes + (first * code_stride), code_stride, vl);
    store(to + (first * stride), stride, look_up(table.values, lanes, vl), vl);
  });
}

inline void fill_floats(Rvv, float* values, size_t count, float value) {
  if (count == 0) return;
  const auto lanes = F32<m2>::splat(value, step_of<m2>());
  for_each_step(count, step_of<m2>(),
                [&](size_t first, size_t vl) { store(values + first, lanes, vl); });
}

inline void multiply_span(Rvv, float* values, size_t count, float factor) {
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    store(values + first, fmul(F32<m2>::load(values + first, vl), factor, vl), vl);
  });
}

/// Code `i` times `factors[i >> GroupLog2]`. `factors` has `spread_slack` items to spare.
template <int GroupLog2, class Out>
void dequantize_span(Rvv, std::integral_constant<int, GroupLog2>, const CodeTable& table,
                     const uint8_t* codes, size_t count, const float* factors, Out* values) {
  const bool packed = table.packed;
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    const auto lanes = load_codes<m2>(packed, codes + (packed ? first / 2 : first), vl);
    const auto decoded = look_up(table.values, lanes, vl);
    const auto* words = reinterpret_cast<const uint32_t*>(factors) + (first >> GroupLog2);
    const auto of_lanes = GroupLog2 == 0 ? U32<m2>::load(words, vl) : spread<GroupLog2, m4>(words);
    store_results(values + first, fmul(decoded, view<float>(of_lanes), vl), vl);
  });
}

}  // namespace mxkit::detail::rvv
