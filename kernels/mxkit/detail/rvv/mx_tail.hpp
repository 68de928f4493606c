/// RVV back end: MX blocks along a contiguous span. Every block size is a whole number of
/// 32-element groups, so the loops over elements know only groups.
#pragma once

#include "mxkit/detail/rvv/amax.hpp"
#include "mxkit/detail/rvv/bytes.hpp"
#include "mxkit/detail/rvv/groups.hpp"
#include "mxkit/detail/rvv/mx_scales.hpp"

namespace mxkit::detail::rvv {

inline constexpr int group_log2 = 5;
inline constexpr size_t group_size = size_t{1} << group_log2;

/// Leaves the 16-bit maximum of each block at the start of `maxima`, which holds one item for
/// every 8 elements of the longest span.
///
/// A fold views neighbouring 16-bit lanes as one 32-bit lane, narrows it twice to part them, and
/// keeps the larger. That halves the lanes and the LMUL. Five folds serve all groups at once:
///
///   elements   x0 x1 x2 x3 x4 x5 x6 x7  x8 ... x15  x16 ... x23  x24 ... x31 | the next group ...
///   fold 1      m01   m23   m45   m67     (doubled, which shifts out the sign)
///   fold 2         m03         m47
///   fold 3              m0-7              m8-15        m16-23       m24-31   | stored to `maxima`
///   fold 4                       m0-15                       m16-31          | on full vectors
///   fold 5                                    m0-31                          | halved again
///
/// A block of several groups then takes the largest of theirs, by strided loads.
template <uint32_t Ignored, class In>
void measure_span(const In* values, size_t count, size_t block_size, uint16_t* maxima) {
  constexpr int W = sizeof(In) == 2 ? m8 : m4;
  const size_t step = step_of<W>();
  whole_steps_then_rest(count, step, [&](size_t first, size_t vl) {
    auto halves = load_halves<W, Ignored>(values + first, vl);
    if (vl != step) halves = zero_from<uint16_t>(halves, vl, step);
    const auto of_two = doubled_max_of_pairs(halves, step / 2);
    store(maxima + (first / 8), max_of_fours(of_two, step / 8), step / 8);
  });

  // Finishing in a second loop keeps the last, narrow folds on full vectors.
  const size_t blocks = ceil_div(count, block_size);
  const size_t eighths = blocks * (block_size / 8);
  const size_t measured = ceil_div(count, 8);
  zero_bytes(Rvv{}, reinterpret_cast<uint8_t*>(maxima + measured), 1, 2 * (eighths - measured));
  for_each_step(eighths, step_of<m8>(), [&](size_t first, size_t vl) {
    const auto doubled = max_of_fours(U16<m8>::load(maxima + first, vl), vl / 4);
    store(maxima + (first / 4), shift_right(doubled, 1, vl / 4), vl / 4);
  });

  const size_t groups = block_size / group_size;
  if (groups == 1) return;
  for_each_step(blocks, step_of<m1>(), [&](size_t first, size_t vl) {
    auto largest = U16<m1>::splat(0, vl);
    for (size_t group = 0; group < groups; ++group) {
      largest = max(largest, U16<m1>::load(maxima + (first * groups) + group, groups, vl), vl);
    }
    store(maxima + first, largest, vl);
  });
}

/// Writes the scales of a span, and returns whether the fast encoder serves them all.
template <class Recipe>
bool scale_span(const Recipe& recipe, const typename Recipe::Input* values, size_t count,
                uint8_t* scales) {
  using In = typename Recipe::Input;
  const size_t blocks = ceil_div(count, recipe.block_size);
  // Sticky bf16 settles every threshold that bf16 can hold. It cannot settle those of another
  // `dst_type_max`, nor those that move when the ratio is subnormal.
  constexpr bool may_need_all_bits = std::is_same_v<In, float> && Recipe::divides;
  if (!may_need_all_bits || recipe.reciprocal == 1 / largest_value<Recipe::format>) {
    using Amax = std::conditional_t<std::is_same_v<In, Fp16>, Fp16, Bf16>;
    uint16_t maxima[longest_span<typename Recipe::Input> / 8];
    measure_span<sizeof(In) == 4 ? ignored_amax_bits<Recipe> : 0>(values, count, recipe.block_size,
                                                                  maxima);
    const bool ordinary =
        choose_scales<Recipe, m4>(recipe, reinterpret_cast<const Amax*>(maxima), blocks, scales);
    if (ordinary || !may_need_all_bits) return ordinary;
  }
  if constexpr (may_need_all_bits) {
    float maxima[longest_span<typename Recipe::Input> / group_size];
    for_each_step(count, recipe.block_size, [&](size_t first, size_t length) {
      maxima[first / recipe.block_size] =
          float_of(span_amax(Rvv{}, values + first, length, std::false_type()));
    });
    return choose_scales<Recipe, m2>(recipe, maxima, blocks, scales);
  }
  return false;
}

template <class Encoder, class Recipe>
[[gnu::noinline]] void encode_span(const Recipe recipe, const typename Recipe::Input* values,
                                   uint8_t* codes, size_t count, const uint8_t* scales) {
  constexpr int W = Encoder::width;
  const size_t groups = recipe.block_size / group_size;
  uint8_t keys[(longest_span<typename Recipe::Input> / group_size) + spread_slack];
  for_each_step(ceil_div(count, recipe.block_size), step_of<m4>(), [&](size_t first, size_t vl) {
    const auto of_blocks = Encoder::keys(U8<m4>::load(scales + first, vl), vl);
    for (size_t group = 0; group < groups; ++group) {
      store(keys + (first * groups) + group, groups, of_blocks, vl);
    }
  });

  const auto numbers = group_numbers<uint8_t, W, group_log2>();
  whole_steps_then_rest(count, step_of<W>(), [&](size_t first, size_t vl) {
    const auto of_lanes = spread(keys + (first / group_size), numbers);
    store_codes<Recipe::format>(codes + (first / (Recipe::spec.packed() ? 2 : 1)),
                                Encoder::template encode<W>(recipe, values + first, of_lanes, vl),
                                vl);
  });
}

template <class Recipe>
void quantize_span(Rvv, const Recipe& recipe, const typename Recipe::Input* values, uint8_t* codes,
                   size_t count, uint8_t* scales) {
  if (scale_span(recipe, values, count, scales)) {
    encode_span<FastEncoder<Recipe>>(recipe, values, codes, count, scales);
  } else {
    encode_span<GeneralEncoder<Recipe>>(recipe, values, codes, count, scales);
  }
}

}  // namespace mxkit::detail::rvv
