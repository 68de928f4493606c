/// RVV back end: from block maxima to scale bytes.
#pragma once

#include "mxkit/detail/mx/rvv_encoders.hpp"
#include "mxkit/detail/mx/scalar.hpp"

namespace mxkit::detail::rvv {

/// The low bits of an fp32 maximum that must not reach the sticky bit of its bf16. Only int8 has
/// thresholds that fine. `even` turns at 255/128, whose lowest bit is that very bit. `rceil` turns
/// two ulps past 127/64, because one ulp past it the ratio still rounds to 1.
template <class Recipe>
inline constexpr uint32_t ignored_amax_bits = !Recipe::spec.is_integer                ? 0
                                              : Recipe::exponent == Exponent::rounded ? 0xFFFF
                                              : Recipe::divides                       ? 1
                                                                                      : 0;

/// The rule applied to the bits of finite maxima, before any clamp to `highest_scale`.
template <class Amax, class Recipe, class Bits>
MXKIT_DETAIL_INLINE auto apply_rule(const Recipe& recipe, Bits bits, size_t vl) {
  if constexpr (Recipe::divides) {
    auto amax = view<uint32_t>(widen_magnitudes<Amax>(bits, vl));
    if (Recipe::rule == Rule::cublas && recipe.amax_floor != 0) {
      amax = __riscv_vmaxu_mu(not_equal(amax, 0U, vl), amax, amax, recipe.amax_floor, vl);
    }
    const auto ratio =
        to_sticky_bf16(view<uint32_t>(fmul(view<float>(amax), recipe.reciprocal, vl)), vl);
    const auto at_most_smallest = below(ratio, (bits_of(0x1p-127F) >> 16) + 1, vl);
    return merge(narrow(add(ratio, 0x7F, vl), 7, vl), 0, at_most_smallest, vl);
  } else if constexpr (std::is_same_v<Amax, Bf16>) {
    if constexpr (Recipe::carry != 0) bits = add_saturating(bits, Recipe::carry >> 16, vl);
    return sub_saturating(narrow(bits, 7, vl), Recipe::spec.emax(), vl);
  } else {
    const auto words = magnitude_words<Amax>(bits, vl);
    return apply_rule<Bf16>(recipe, to_bf16_ignoring<ignored_amax_bits<Recipe>>(words, vl), vl);
  }
}

/// Writes the scales of `count` blocks from their largest magnitudes, which are stored as `Amax`.
/// Returns whether the fast encoder serves them all. If not, each that it does not gets a flag.
template <class Recipe, int W, class Amax>
inline bool choose_scales(const Recipe& recipe, const Amax* maxima, size_t count, uint8_t* scales,
                          uint8_t* flags) {
  // Scales below `lowest` wrap round to join FF beyond `served`, unless the block is all zeros.
  constexpr uint8_t lowest = FastEncoder<Recipe>::lowest_scale;
  constexpr uint8_t served = highest_served<FastEncoder<Recipe>> - lowest;
  constexpr BitsOf<Amax> largest_finite = infinity_bits<Amax> - 1;
  auto highest = U8<W>::splat(0, step_of<W>());
  for_each_step(count, step_of<W>(), [&](size_t first, size_t vl) {
    const auto bits = load_bits<W>(maxima + first, 1, vl);
    auto finite = U8<W>::undefined();
    if constexpr (Recipe::divides && !uses_rvv_floats) {
      for (size_t block = first; block != first + vl; ++block)
        scales[block] = scalar::scale_for(recipe, bits_of(scalar::widen(maxima[block])));
      finite = U8<W>::load(scales + first, vl);
    } else {
      finite = apply_rule<Amax>(recipe, bits, vl);
    }
    if constexpr (Recipe::exponent != Exponent::as_it_is) finite = min(finite, highest_scale, vl);
    const auto chosen = merge(finite, nan_scale, above(bits, largest_finite, vl), vl);
    store(scales + first, chosen, vl);
    highest =
        __riscv_vmaxu_tumu(not_equal(bits, 0U, vl), highest, highest, sub(chosen, lowest, vl), vl);
  });
  if (!any(above(highest, served, step_of<W>()), step_of<W>())) return true;

  for_each_step(count, step_of<W>(), [&](size_t first, size_t vl) {
    const auto is_zeros = equal(load_bits<W>(maxima + first, 1, vl), 0U, vl);
    const auto beyond =
        sub_saturating(sub(U8<W>::load(scales + first, vl), lowest, vl), served, vl);
    store(flags + first, merge(beyond, 0, is_zeros, vl), vl);
  });
  return false;
}

}  // namespace mxkit::detail::rvv
