/// RVV back end: the per-tensor cast. Multiplying by the reciprocal alone would change some codes.
#pragma once

#include "mxkit/detail/rvv/amax.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

template <class In, Format F>
[[gnu::noinline]] void cast_by_dividing(const In* values, size_t count, float scale,
                                        Fp8<F>* codes) {
  for_each_step(count, step_of<m4>(), [&](size_t first, size_t vl) {
    store_results(codes + first, fdiv(load_values<m4>(values + first, 1, vl), scale, vl), vl);
  });
}

/// Whether `cast_by_correcting` serves a scale.
constexpr bool is_moderate(float scale) { return scale >= 0x1p-64F && scale <= 0x1p64F; }

/// Returns the bits of the largest magnitude. The codes of finite values are right.
///
/// With r = 1 / s and q = x r, both rounded, q + r (x - q s) in two fused steps is the rounded
/// quotient, unless a step leaves the normal range (Brisebarre, Muller and Raina, 2004). A quotient
/// that gets a code other than 0 is at least 2^-18, so under a moderate scale x is at least 2^-82,
/// and x - q s a multiple of 2^-130: nothing underflows. A smaller quotient is off by less than
/// 2^-85. If q overflows, the result is a NaN, which saturates as the quotient would.
template <class In, Format F>
BitsOf<In> cast_by_correcting(const In* values, size_t count, float scale, float reciprocal,
                              Fp8<F>* codes) {
  const size_t step = step_of<m4>();
  auto largest = BitsVec<In, m4>::splat(0, step);
  whole_steps_then_rest(count, step, [&](size_t first, size_t vl) {
    const auto bits = load_bits<m4>(values + first, 1, vl);
    const auto magnitudes = bit_and(bits, magnitude_mask<In>, vl);
    largest = max_keeping_tail(largest, largest, magnitudes, vl);
    const auto dividends = widen_magnitudes<In>(magnitudes, vl);
    const auto rough = fmul(dividends, reciprocal, vl);
    const auto quotients = fmul_add(rough, reciprocal, fmul_sub(dividends, scale, rough, vl), vl);
    const auto rounded = round_unscaled<F>(to_sticky_bf16(view<uint32_t>(quotients), vl), vl);
    if constexpr (sizeof(In) == 4) {
      store(&codes[first].bits, finish_codes<F, true>(rounded, narrow(bits, 16, vl), vl), vl);
    } else {
      store(&codes[first].bits, finish_codes<F, true>(rounded, bits, vl), vl);
    }
  });
  return largest_lane<BitsOf<In>>(largest, step);
}

/// No moderate scale changes an Inf or a NaN.
template <class In, Format F>
[[gnu::noinline]] void mend_nonfinite(const In* values, size_t count, Fp8<F>* codes) {
  constexpr uint16_t infinity = infinity_bits<std::conditional_t<sizeof(In) == 4, Bf16, In>>;
  for_each_step(count, step_of<m4>(), [&](size_t first, size_t vl) {
    const auto halves = load_halves<m4>(values + first, vl);
    const auto magnitudes = bit_and(halves, half_magnitude, vl);
    const auto saturated =
        finish_codes<F, false>(U8<m4>::splat(spec_of(F).largest_code, vl), halves, vl);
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
    const float reciprocal = 1 / scale;
    for_each_step(count, piece, [&](size_t first, size_t length) {
      const auto found =
          cast_by_correcting(values + first, length, scale, reciprocal, codes + first);
      if (found >= infinity_bits<In>) mend_nonfinite(values + first, length, codes + first);
      amax = greater(amax, found);
    });
  } else {
    cast_by_dividing(values, count, scale, codes);
    amax = largest_magnitude<false>(values, count);
  }
  return bits_of(scalar::widen(std::bit_cast<In>(amax)));
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
