/// RVV back end: the per-tensor cast.
#pragma once

#include "mxkit/detail/rvv/amax.hpp"
#include "mxkit/detail/rvv/quotients.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// Returns the bits of the largest magnitude. The codes of finite values are right.
template <class In, Format F>
BitsOf<In> cast_by_correcting(const In* values, size_t count, Divisor divisor, Fp8<F>* codes) {
  const size_t step = step_of<m4>();
  auto largest = BitsVec<In, m4>::splat(0, step);
  whole_steps_then_rest(count, step, [&](size_t first, size_t vl) {
    const auto bits = load_bits<m4>(values + first, 1, vl);
    // Either is a step of the encoding too.
    const auto unsigned_bits =
        sizeof(In) == 2 ? doubled(bits, vl) : bit_and(bits, magnitude_mask<In>, vl);
    largest = max_keeping_tail(largest, largest, unsigned_bits, vl);
    store(&codes[first].bits, encode_quotients<F, In>(bits, divisor, vl), vl);
  });
  return largest_lane<BitsOf<In>>(largest, step) >> (sizeof(In) == 2 ? 1 : 0);
}

/// No moderate scale changes an Inf or a NaN.
template <class In, Format F>
[[gnu::noinline]] void mend_nonfinite(const In* values, size_t count, Fp8<F>* codes) {
  constexpr BitsOf<In> infinity = infinity_bits<In>;
  for_each_step(count, step_of<m4>(), [&](size_t first, size_t vl) {
    const auto bits = load_bits<m4>(values + first, 1, vl);
    const auto magnitudes = bit_and(bits, magnitude_mask<In>, vl);
    const auto saturated = finish_codes<F, false>(U8<m4>::splat(spec_of(F).largest_code, vl),
                                                  to_halves<In, 0xFFFF>(bits, vl), vl);
    __riscv_vse8(above(magnitudes, infinity - 1, vl), &codes[first].bits,
                 merge(saturated, spec_of(F).nan_code, above(magnitudes, infinity, vl), vl), vl);
  });
}

template <class In, Format F>
uint32_t cast_span(Rvv, const In* values, size_t count, float scale, Fp8<F>* codes) {
  // An Inf or a NaN has no more than this read again.
  constexpr size_t piece = 1024;
  BitsOf<In> amax = 0;
  if (is_moderate(scale)) {
    const Divisor divisor = divisor_of(scale * smallest_value<F>);
    for_each_step(count, piece, [&](size_t first, size_t length) {
      const auto found = cast_by_correcting(values + first, length, divisor, codes + first);
      if (found >= infinity_bits<In>) mend_nonfinite(values + first, length, codes + first);
      amax = greater(amax, found);
    });
  } else {
    cast_by_dividing<F>(values, count, scale, &codes->bits);
    amax = largest_magnitude<false>(values, count);
  }
  return bits_of(scalar::widen(std::bit_cast<In>(amax)));
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
