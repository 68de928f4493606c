/// RVV back end: NVFP4's block scales, and the factors that elements are multiplied by.
#pragma once

#include "mxkit/detail/nvfp4/recipe.hpp"
#include "mxkit/detail/rvv/decode.hpp"
#include "mxkit/detail/rvv/values.hpp"

namespace mxkit::detail::rvv {

/// Whether `QuickNibbles` serves such a call.
template <class In, Round M>
inline constexpr bool has_quick_nibbles = sizeof(In) == 2 && M == Round::rint;

/// Moves the factors r under which `QuickNibbles` would round some 16-bit x wrongly.
///
/// It rounds y = x r a second time, to a multiple of 2^-23. That changes a code only where y is one
/// or two ulps past 1/4, or one ulp short of 3/4. So r moves 16 ulps up, or down, if an x of 11
/// bits lands there. No other code changes:
///
/// - Each threshold is n/4 with n <= 20. If a second such x comes within 2^-17 of one, its ratio to
///   the first is that of the thresholds, exactly. All other products stay on their side.
/// - In the first case it then exceeds its threshold by more than 2^-24 of it, so it rounded up
///   already. In the second it is short by more than 2^-24 * 2/3. That is over half an ulp at 7/4
///   and 7/2, and ties at the others go down anyway.
template <class Floats>
MXKIT_DETAIL_INLINE Floats nudged(Floats factors, size_t vl) {
  constexpr uint32_t nudge = 16;
  constexpr int dropped = f32_mantissa_bits - fp16_mantissa_bits;
  auto bits = view<uint32_t>(factors);
  const auto mantissas = view<float>(bit_or(bit_and(bits, f32_mantissa, vl), bits_of(1), vl));
  // One of Newton's steps gives 13 bits, which is enough to find that x.
  const auto rough = __riscv_vfrec7(mantissas, vl);
  const auto inverses = fmul(rough, __riscv_vfrsub(fmul(rough, mantissas, vl), 2.0F, vl), vl);
  const auto nearest_product_to = [&](float threshold) {
    const auto wanted = view<uint32_t>(fmul(inverses, threshold, vl));
    const auto nearest = shift_left(__riscv_vssrl(wanted, dropped, ties_up, vl), dropped, vl);
    return view<uint32_t>(fmul(view<float>(nearest), mantissas, vl));
  };
  const auto just_past = below(sub(nearest_product_to(0.25F), bits_of(0.25F) + 1, vl), 2U, vl);
  bits = __riscv_vadd_mu(just_past, bits, bits, nudge, vl);
  const auto just_short = equal(nearest_product_to(0.75F), bits_of(0.75F) - 1, vl);
  return view<float>(__riscv_vsub_mu(just_short, bits, bits, nudge, vl));
}

template <class In, Round M>
void nvfp4_reciprocals(Rvv, float decode_scale, Nvfp4Recipe<In, M>& recipe) {
  for_each_step(nvfp4_scale_codes, step_of<m2>(), [&](size_t first, size_t vl) {
    const auto scales = F32<m2>::load(code_table<Format::e4m3>.values + first, vl);
    auto factors = fmin(fdiv_into(fmul(scales, decode_scale, vl), 1.0F, vl), f32_largest, vl);
    if constexpr (has_quick_nibbles<In, M>) factors = nudged(factors, vl);
    store(recipe.reciprocals + first, factors, vl);
  });
}

/// The scale bytes for `ratios`, which are not negative. They are as `round_bf16` takes them.
template <class Halves, class Lower = NoLowerHalves>
MXKIT_DETAIL_INLINE auto scale_bytes(Halves ratios, size_t vl, Lower lower = {}) {
  return min(round_unscaled<Format::e4m3>(ratios, vl, lower), spec_of(Format::e4m3).largest_code,
             vl);
}

/// Writes the scales of `count` blocks from their largest magnitudes, and any `factors`. A block
/// gets a flag if that is not finite, or if an element would round beyond the largest code.
template <class In, Round M>
void choose_scales(const Nvfp4Recipe<In, M>& recipe, const In* maxima, size_t count,
                   uint8_t* scales, float* factors, uint8_t* flags) {
  constexpr float first_overflow = 7;
  const float amax_to_scale = recipe.amax_to_scale;
  for_each_step(count, step_of<m4>(), [&](size_t first, size_t vl) {
    const auto largest = load_values<m4>(maxima + first, 1, vl);
    const auto ratios = view<uint32_t>(fmul(largest, amax_to_scale, vl));
    const auto chosen = scale_bytes(narrow(ratios, 16, vl), vl, narrow(ratios, 0, vl));
    store(scales + first, chosen, vl);
    const auto of_blocks = look_up(recipe.reciprocals, chosen, vl);
    if (factors != nullptr) store(factors + first, of_blocks, vl);
    const auto overflows =
        above(view<uint32_t>(fmul(largest, of_blocks, vl)), bits_of(first_overflow) - 1, vl);
    store(flags + first, merge(U8<m4>::splat(0, vl), 1, overflows, vl), vl);
  });
}

}  // namespace mxkit::detail::rvv
