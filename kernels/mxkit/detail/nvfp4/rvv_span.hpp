/// RVV back end: NVFP4 blocks along a contiguous span.
#pragma once

#include "mxkit/detail/nvfp4/rvv_encoders.hpp"
#include "mxkit/detail/nvfp4/rvv_philox.hpp"
#include "mxkit/detail/rvv/maxima.hpp"
#include "mxkit/detail/rvv/runs.hpp"

namespace mxkit::detail::rvv {

inline constexpr size_t most_nvfp4_blocks = longest_nvfp4_span / nvfp4_block;

/// The scales and factors of any span. Multiplying and rounding both keep order, so they may come
/// first and leave the maximum to 16-bit lanes. There, an offset wraps each NaN round to below
/// zero.
template <class In, Round M>
[[gnu::noinline]] void scale_any_span(const Nvfp4Recipe<In, M>& recipe, const In* values,
                                      size_t count, uint8_t* scales, float* factors) {
  constexpr uint16_t offset = half_magnitude - infinity_bits<Bf16>;
  const float amax_to_scale = recipe.amax_to_scale;
  const size_t blocks = ceil_div(count, nvfp4_block);
  uint16_t maxima[longest_nvfp4_span / 8];
  measure_groups<nvfp4_block_log2, m4>(count, blocks, maxima, [&](size_t first, size_t vl) {
    const auto ratios = fmul(load_values<m4>(values + first, 1, vl), amax_to_scale, vl);
    return add(to_sticky_bf16(view<uint32_t>(ratios), vl), offset, vl);
  });
  for_each_step(blocks, step_of<m4>(), [&](size_t first, size_t vl) {
    const auto chosen =
        scale_bytes(sub_saturating(U16<m4>::load(maxima + first, vl), offset, vl), vl);
    store(scales + first, chosen, vl);
    store(factors + first, look_up(recipe.reciprocals, chosen, vl), vl);
  });
}

/// The scales and factors of 16-bit values, which are wrong where a block has a flag.
template <class In, Round M>
MXKIT_DETAIL_LOOP void scale_span(const Nvfp4Recipe<In, M>& recipe, const In* values, size_t count,
                                  uint8_t* scales, float* factors, uint8_t* flags) {
  const size_t blocks = ceil_div(count, nvfp4_block);
  uint16_t maxima[longest_nvfp4_span / 8];
  measure_groups<nvfp4_block_log2, m8>(count, blocks, maxima, [&](size_t first, size_t vl) {
    return load_halves<m8>(values + first, vl);
  });
  choose_scales(recipe, reinterpret_cast<const In*>(maxima), blocks, scales, factors, flags);
}

/// For any values, with a lane for each.
template <Round M, class In>
MXKIT_DETAIL_INLINE void encode_elements(const In* values, size_t count, const float* factors,
                                         const uint8_t* random, uint8_t* codes) {
  whole_steps_then_rest(count, step_of<m4>(), [&](size_t first, size_t vl) {
    const auto of_lanes = spread<nvfp4_block_log2, m8>(reinterpret_cast<const uint32_t*>(factors) +
                                                       (first / nvfp4_block));
    const auto scaled = fmul(load_values<m4>(values + first, 1, vl), view<float>(of_lanes), vl);
    const auto nibbles = GeneralNibbles<M>::encode(
        scaled, [&] { return zero_extend(U8<m4>::load(random + first, vl), vl); }, vl);
    store_codes<Format::e2m1>(codes + (first / 2), as_bytes<m4>(nibbles, vl), vl);
  });
}

/// For 16-bit values in blocks without a flag. With a lane for each two, there are half as many
/// factors to spread, and a lane ends as one byte.
template <Round M, class In>
MXKIT_DETAIL_INLINE void encode_neighbours(const In* values, size_t count, const float* factors,
                                           const uint8_t* random, uint8_t* codes) {
  constexpr int W = M == Round::stochastic ? m2 : m4;
  whole_steps_then_rest(count, step_of<W + 1>(), [&](size_t first, size_t elements) {
    const size_t vl = (elements + 1) / 2;
    const auto of_lanes = view<float>(spread<nvfp4_block_log2 - 1, W + 1>(
        reinterpret_cast<const uint32_t*>(factors) + (first / nvfp4_block)));
    auto halves = load_halves<W + 1>(values + first, elements);
    if (elements % 2 != 0) halves = zero_from<uint16_t>(halves, elements, elements + 1);
    const auto words = view<uint32_t>(halves);
    const auto even = widen_half<In, 0>(words, vl);
    const auto odd = widen_half<In, 1>(words, vl);
    const auto bytes = encode_pairs<FastNibbles<In, M>, W>(
        fmul(even, of_lanes, vl), fmul(odd, of_lanes, vl),
        [&] { return view<uint16_t>(U8<W + 1>::load(random + first, 2 * vl)); }, vl);
    store(codes + (first / 2), bytes, vl);
  });
}

/// `factors` has `spread_slack` items to spare.
template <bool Fast, class In, Round M>
MXKIT_DETAIL_LOOP void encode_span(const Nvfp4Recipe<In, M>& recipe, const In* values, size_t count,
                                   const float* factors, const CodePlace& place) {
  using Random = RandomFor<M, RandomRow>;
  for_each_step(count, Random::longest, [&](size_t first, size_t length) {
    const CodePlace to = place.at(0, first);
    const Random random(recipe.seed, to, length);
    const float* own = factors + (first / nvfp4_block);
    if constexpr (Fast) {
      encode_neighbours<M>(values + first, length, own, random.bytes(), to.codes);
    } else {
      encode_elements<M>(values + first, length, own, random.bytes(), to.codes);
    }
  });
}

template <class In, Round M>
void nvfp4_span(Rvv, const Nvfp4Recipe<In, M>& recipe, const In* values, size_t count,
                const CodePlace& to, uint8_t* scales) {
  float factors[most_nvfp4_blocks + spread_slack];
  // A few blocks would not repay the flags.
  if (sizeof(In) == 4 || count <= 4 * nvfp4_block) {
    scale_any_span(recipe, values, count, scales, factors);
    encode_span<false>(recipe, values, count, factors, to);
  } else if constexpr (sizeof(In) == 2) {
    uint8_t flags[most_nvfp4_blocks];
    scale_span(recipe, values, count, scales, factors, flags);
    const auto run = [&](Range blocks, bool flagged) {
      const size_t first = blocks.begin * nvfp4_block;
      const size_t length = lesser(blocks.end * nvfp4_block, count) - first;
      float* own = factors + blocks.begin;
      if (!flagged) return encode_span<true>(recipe, values + first, length, own, to.at(0, first));
      scale_any_span(recipe, values + first, length, scales + blocks.begin, own);
      encode_span<false>(recipe, values + first, length, own, to.at(0, first));
    };
    for_each_run(flags, ceil_div(count, nvfp4_block), shortest_run / nvfp4_block, run);
  }
}

}  // namespace mxkit::detail::rvv
