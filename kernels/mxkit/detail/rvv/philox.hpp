/// RVV back end: Philox4x32-10, one counter a lane.
#pragma once

#include "mxkit/detail/nvfp4_recipe.hpp"
#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

/// Writes four words for each of `count` counters from `counter` on.
inline void philox(uint64_t seed, uint64_t counter, uint32_t output, size_t count,
                   uint32_t* words) {
  using Words = Vec<uint32_t, m2>;
  for_each_step(count, Words::lanes(), [&](size_t first, size_t vl) {
    const auto low = static_cast<uint32_t>(counter + first);
    const auto high = Words::splat(static_cast<uint32_t>((counter + first) >> 32), vl);
    auto word0 = add(Words::iota(vl), low, vl);
    auto word1 = __riscv_vadc(high, 0U, below(word0, low, vl), vl);
    auto word2 = Words::splat(output, vl);
    auto word3 = Words::splat(0, vl);
    auto low_key = static_cast<uint32_t>(seed);
    auto high_key = static_cast<uint32_t>(seed >> 32);
    for (int round = 0; round < philox_rounds; ++round) {
      const auto next0 =
          bit_xor(bit_xor(mul_high(word2, philox_multipliers[1], vl), word1, vl), low_key, vl);
      const auto next2 =
          bit_xor(bit_xor(mul_high(word0, philox_multipliers[0], vl), word3, vl), high_key, vl);
      word1 = mul(word2, philox_multipliers[1], vl);
      word3 = mul(word0, philox_multipliers[0], vl);
      word0 = next0;
      word2 = next2;
      low_key += philox_key_steps[0];
      high_key += philox_key_steps[1];
    }
    uint32_t* to = words + (4 * first);
    store(to, 4, word0, vl);
    store(to + 1, 4, word1, vl);
    store(to + 2, 4, word2, vl);
    store(to + 3, 4, word3, vl);
  });
}

}  // namespace mxkit::detail::rvv
