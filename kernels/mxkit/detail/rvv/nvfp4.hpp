/// RVV back end: NVFP4 quantisation.
#pragma once

#include "mxkit/detail/rvv/bytes.hpp"
#include "mxkit/detail/rvv/decode.hpp"
#include "mxkit/detail/rvv/groups.hpp"
#include "mxkit/detail/rvv/philox.hpp"

namespace mxkit::detail::rvv {

inline void nvfp4_reciprocals(Rvv, float decode_scale, float* reciprocals) {
  for_each_step(nvfp4_scale_codes, step_of<m1>(), [&](size_t first, size_t vl) {
    const auto scales = F32<m1>::load(code_table<Format::e4m3>.values + first, vl);
    store(reciprocals + first,
          fmin(fdiv_into(fmul(scales, decode_scale, vl), 1.0F, vl), f32_largest, vl), vl);
  });
}

/// The scales of a span's blocks, each taken over `rows` spans that lie `row_stride` apart.
/// Multiplying and rounding both keep order, so they may come first and leave the maximum to
/// 16-bit lanes. As in mx_tail.hpp, neighbours are folded twice as they are read, and twice more on
/// full vectors.
template <class In>
void nvfp4_scales(Rvv, const Nvfp4Recipe& recipe, const Span<In> span, size_t rows,
                  size_t row_stride, uint8_t* scales) {
  constexpr uint16_t offset = nan_wrapping_offset<Bf16>;
  const size_t step = step_of<m4>();
  const float amax_to_scale = recipe.amax_to_scale;
  constexpr size_t folded = 4;  // Elements behind each item after two folds, and items in a block.
  static_assert(folded * folded == nvfp4_block);
  uint16_t quarters[longest_nvfp4_span / folded];
  whole_steps_then_rest(span.count, step, [&](size_t first, size_t vl) {
    const auto ordered = [&](size_t row) {
      const auto values = load_values<m4>(span.values + (row * row_stride) + (first * span.stride),
                                          span.stride, vl);
      const auto halves = to_sticky_bf16(view<uint32_t>(fmul(values, amax_to_scale, vl)), vl);
      return add(bit_and(halves, half_magnitude, vl), offset, vl);
    };
    auto largest = ordered(0);
    for (size_t row = 1; row < rows; ++row) largest = max(largest, ordered(row), vl);
    if (vl != step) largest = zero_from<uint16_t>(largest, vl, step);
    store(quarters + (first / folded), max_of_fours(largest, step / folded), step / folded);
  });
  const size_t blocks = ceil_div(span.count, nvfp4_block);
  const size_t measured = ceil_div(span.count, folded);
  zero_bytes(Rvv{}, reinterpret_cast<uint8_t*>(quarters + measured), 1,
             sizeof(uint16_t) * ((folded * blocks) - measured));
  for_each_step(blocks, step_of<m8>() / folded, [&](size_t first, size_t vl) {
    const auto largest = max_of_fours(U16<m8>::load(quarters + (folded * first), folded * vl), vl);
    store(scales + first, cast_bf16<Format::e4m3>(sub_saturating(largest, offset, vl), vl), vl);
  });
}

/// As in `encode_bf16`, lowering the exponent field leaves a fixed-point code. Here its fraction
/// keeps as many bits as a random byte has, and adding that byte carries with the right odds.
template <class Floats, class Bytes>
MXKIT_DETAIL_INLINE Bytes cast_stochastically(Floats values, Bytes random, size_t vl) {
  constexpr FormatSpec spec = spec_of(Format::e2m1);
  constexpr uint32_t fraction_bits = 8;
  constexpr uint32_t normal_field = f32_bias + 1 - spec.bias;
  constexpr uint32_t normal_shift = f32_mantissa_bits - spec.mantissa_bits - fraction_bits;
  // The shift grows by one for each binade below the normal ones, and may be at most 31.
  constexpr uint32_t lowest_field = normal_field - (31 - normal_shift);

  const auto magnitudes = min(magnitude_bits(values, vl), bits_of(largest_value<Format::e2m1>), vl);
  const auto fields =
      min(max(shift_right(magnitudes, f32_mantissa_bits, vl), lowest_field, vl), normal_field, vl);
  const auto lowering = shift_left(sub(fields, 1U, vl), f32_mantissa_bits, vl);
  const auto shifts = sub_from(fields, normal_field + normal_shift, vl);
  const auto places =
      narrow(shift_right(sub_saturating(magnitudes, lowering, vl), shifts, vl), 0, vl);
  const auto rounded = narrow(add_widening(places, random, vl), fraction_bits, vl);
  const auto codes = finish_codes<Format::e2m1, false>(rounded, upper_halves(values, vl), vl);
  return merge(codes, spec.nan_code, is_nan(values, vl), vl);
}

template <Round M, class In>
void nvfp4_encode(Rvv, std::integral_constant<Round, M>, const Nvfp4Recipe& recipe,
                  const Span<In> span, const uint8_t* scales, const RandomStream& stream,
                  uint8_t* codes) {
  constexpr int W = M == Round::stochastic ? m2 : m4;
  float reciprocals[(longest_nvfp4_span / nvfp4_block) + spread_slack];
  for_each_step(ceil_div(span.count, nvfp4_block), step_of<m2>(), [&](size_t first, size_t vl) {
    store(reciprocals + first, look_up(recipe.reciprocals, U8<m2>::load(scales + first, vl), vl),
          vl);
  });

  // One byte an element. A span that starts inside a counter's bytes needs one counter more.
  constexpr size_t random_words = (longest_nvfp4_span + philox_bytes) / sizeof(uint32_t);
  [[maybe_unused]] uint32_t random[M == Round::stochastic ? random_words : 1];
  const size_t skipped = stream.first_element % philox_bytes;
  if constexpr (M == Round::stochastic) {
    philox(stream.seed, stream.first_element / philox_bytes, stream.output,
           ceil_div(skipped + span.count, philox_bytes), random);
  }

  const auto numbers = group_numbers<uint32_t, W, nvfp4_block_log2>();
  whole_steps_then_rest(span.count, step_of<W>(), [&](size_t first, size_t vl) {
    const auto factors =
        spread(reinterpret_cast<const uint32_t*>(reciprocals) + (first / nvfp4_block), numbers);
    const auto scaled = fmul(load_values<W>(span.values + (first * span.stride), span.stride, vl),
                             view<float>(factors), vl);
    if constexpr (M == Round::stochastic) {
      const auto bytes =
          U8<W>::load(reinterpret_cast<const uint8_t*>(random) + skipped + first, vl);
      store_codes<Format::e2m1>(codes + (first / 2), cast_stochastically(scaled, bytes, vl), vl);
    } else {
      store_codes<Format::e2m1>(codes + (first / 2), cast<Format::e2m1>(scaled, vl), vl);
    }
  });
}

}  // namespace mxkit::detail::rvv
