/// RVV back end: the arithmetic of rvv_products.hpp in vector floats, and the scales of tiles.
#pragma once

#include "mxkit/detail/dequantize/rvv_spans.hpp"
#include "mxkit/detail/rvv/values.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

template <class Words>
MXKIT_DETAIL_INLINE bool can_multiply(Words, Words, size_t) {
  return true;
}

template <class Words>
MXKIT_DETAIL_INLINE Words multiply(Words values, Words factors, size_t vl) {
  return view<uint32_t>(fmul(view<float>(values), view<float>(factors), vl));
}

template <class Out, class Words>
MXKIT_DETAIL_INLINE void store_products(Out* to, Words products, size_t vl) {
  store_results(to, view<float>(products), vl);
}

template <class Scale>
void repeat_scales(Rvv, const Scale* scales, Repeats repeats, size_t count, float* factors) {
  if (repeats.each == 1) {
    return for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
      store(factors + first, load_values<m2>(scales + first, 1, vl), vl);
    });
  }
  // A run that is longer than any call's items is cut short. Numbers then stay so small that the
  // reciprocal, rounded up, gives every quotient.
  const auto each = static_cast<uint32_t>(lesser(repeats.each, most_tile_factors));
  const size_t skipped = each - lesser(repeats.each - repeats.skipped, each);
  const uint32_t reciprocal = (~uint32_t{0} / each) + 1;
  const auto* const bits = reinterpret_cast<const BitsOf<Scale>*>(scales);
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    const auto items = add(U32<m2>::iota(vl), static_cast<uint32_t>(skipped + first), vl);
    const auto offsets = mul(mul_high(items, reciprocal, vl), uint32_t{sizeof(Scale)}, vl);
    store(factors + first, to_values<Scale>(__riscv_vluxei32(bits, offsets, vl), vl), vl);
  });
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
