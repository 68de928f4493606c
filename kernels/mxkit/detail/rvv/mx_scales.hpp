/// RVV back end: from block maxima to scale bytes.
#pragma once

#include "mxkit/detail/rvv/mx_encoders.hpp"

namespace mxkit::detail::rvv {

/// The rule applied to finite fp32 maxima, before the clamp to 254.
template <class Recipe, class Words>
MXKIT_DETAIL_INLINE auto apply_rule(const Recipe& recipe, Words amax, size_t vl) {
  if constexpr (Recipe::divides) {
    if (Recipe::rule == Rule::cublas && recipe.amax_floor != 0) {
      amax = __riscv_vmaxu_mu(not_equal(amax, 0U, vl), amax, amax, recipe.amax_floor, vl);
    }
    const auto ratio =
        to_sticky_bf16(view<uint32_t>(fmul(view<float>(amax), recipe.reciprocal, vl)), vl);
    const auto at_most_smallest = below(ratio, (bits_of(0x1p-127F) >> 16) + 1, vl);
    return merge(narrow(add(ratio, 0x7F, vl), 7, vl), 0, at_most_smallest, vl);
  } else {
    if constexpr (Recipe::carry != 0) amax = add(amax, Recipe::carry, vl);
    return sub_saturating(narrow(narrow(amax, 23, vl), 0, vl), Recipe::spec.emax(), vl);
  }
}

/// Writes the scales of `count` blocks from their largest magnitudes, which are stored as `Amax`.
/// Returns whether the fast encoder serves them all.
template <class Recipe, int W, class Amax>
inline bool choose_scales(const Recipe& recipe, const Amax* maxima, size_t count, uint8_t* scales) {
  constexpr uint8_t lowest = FastEncoder<Recipe>::lowest_scale;
  constexpr BitsOf<Amax> largest_finite = infinity_bits<Amax> - 1;
  bool ordinary = true;
  for_each_step(count, step_of<W>(), [&](size_t first, size_t vl) {
    const auto bits = load_bits<W>(maxima + first, 1, vl);
    const auto amax = widen_magnitudes<Amax>(bits, vl);
    const auto finite = min(apply_rule(recipe, view<uint32_t>(amax), vl), 254, vl);
    const auto chosen = merge(finite, nan_scale, above(bits, largest_finite, vl), vl);
    store(scales + first, chosen, vl);
    const auto unserved = above(sub(chosen, lowest, vl), 254 - lowest, vl);
    if (any(both(unserved, not_equal(bits, 0U, vl), vl), vl)) ordinary = false;
  });
  return ordinary;
}

}  // namespace mxkit::detail::rvv
