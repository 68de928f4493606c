/// RVV back end: from FP8 and e2m1 blocks straight to bf16, in integer lanes.
///
/// While a value stays normal, a power of two only adds to its exponent field. So each decoder
/// serves a range of scale bytes, and leaves other blocks to loop.hpp's general path through fp32.
#pragma once

#include "mxkit/detail/dequantize/recipe.hpp"
#include "mxkit/detail/rvv/bytes.hpp"
#include "mxkit/detail/rvv/decode.hpp"
#include "mxkit/detail/rvv/groups.hpp"
#include "mxkit/detail/rvv/runs.hpp"
#include "mxkit/detail/rvv/values.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

inline constexpr uint8_t one_binade = 1 << bf16_mantissa_bits;

/// `table[indices]`, or 0 beyond the table's one register.
template <class T, class Table, class Indices>
MXKIT_DETAIL_INLINE Indices gather_registers(Table table, Indices indices) {
  using Register = Vec<T, m1>;
  return from_registers<T, lmul_of<Indices>>([&](auto index) {
    return gather(table, Register::template register_at<index>(indices), Register::lanes());
  });
}

/// An FP8 code has at most four significant bits, so its value is exact in bf16. A normal code
/// already has bf16's fields, and a table gives what normalising takes from a subnormal one.
template <Scaling S>
class Fp8Decoder {
  static_assert(spec_of(S).scale_type == ScaleType::e8m0);

 public:
  Fp8Decoder(const FormatSpec& spec, const CodeTable& elements) : spec_(spec), elements_(elements) {
    const uint32_t rebias = uint32_t{static_cast<uint8_t>(f32_bias - spec.bias)}
                            << spec.mantissa_bits;
    for (uint32_t code = 1; code < sizeof losses_; ++code) {
      const uint32_t fields =
          bits_of(elements.values[code]) >> (f32_mantissa_bits - spec.mantissa_bits);
      losses_[code] = static_cast<uint8_t>(code - (fields - rebias));
    }
  }

  [[nodiscard]] Range scales() const {
    return {size_t{spec_.bias} + spec_.mantissa_bits,
            static_cast<size_t>(nan_scale - spec_.emax())};
  }

  MXKIT_DETAIL_LOOP void decode(const uint8_t* codes, size_t count, const uint8_t* scales,
                                Bf16* values) const {
    constexpr int group_log2 = group_log2_of<S>;
    uint8_t keys[(longest_decoded_span >> group_log2) + spread_slack];
    for_each_step(ceil_div(count, 1 << group_log2), step_of<m4>(), [&](size_t first, size_t vl) {
      store(keys + first, sub(U8<m4>::load(scales + first, vl), spec_.bias, vl), vl);
    });
    const auto losses =
        zero_from<uint8_t>(U8<m2>::load(losses_, sizeof losses_), sizeof losses_, U8<m2>::lanes());
    const auto one_step = static_cast<uint8_t>(one_binade >> spec_.mantissa_bits);
    const size_t step = step_of<m8>();
    auto largest = U8<m8>::splat(0, step);
    whole_steps_then_rest(count, step, [&](size_t first, size_t vl) {
      const auto of_lanes = spread<group_log2, m4>(keys + (first >> group_log2));
      const auto bytes = U8<m8>::load(codes + first, vl);
      const auto magnitudes = bit_and(bytes, 0x7F, vl);
      largest = max_keeping_tail(largest, largest, magnitudes, vl);
      const auto fields = sub(magnitudes, gather_registers<uint8_t>(losses, magnitudes), vl);
      auto bits = view<uint16_t>(mul_signed_by_unsigned(view<std::int8_t>(fields), one_step, vl));
      bits = __riscv_vwmaccu_mu(not_equal(magnitudes, 0, vl), bits, one_binade, of_lanes, vl);
      const auto signs = sub_saturating(bytes, magnitudes, vl);
      bits = __riscv_vwmaccu(__riscv_vwmaccu(bits, 0x80, signs, vl), 0x80, signs, vl);
      store(&values[first].bits, bits, vl);
    });
    if (any(above(largest, spec_.largest_code, step), step)) mend_nonfinite(codes, count, values);
  }

 private:
  /// No scale changes an Inf or a NaN.
  void mend_nonfinite(const uint8_t* codes, size_t count, Bf16* values) const {
    for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
      const auto bytes = U8<m2>::load(codes + first, vl);
      const auto is_special = above(bit_and(bytes, 0x7F, vl), spec_.largest_code, vl);
      if (!any(is_special, vl)) return;
      __riscv_vse16(is_special, &values[first].bits,
                    upper_halves(look_up(elements_.values, bytes, vl), vl), vl);
    });
  }

  FormatSpec spec_;
  const CodeTable& elements_;
  uint8_t losses_[8] = {};
};

/// Every e2m1 magnitude but 0 is 1/2 or 3/4, times a power of two. So a block needs only two
/// rounded values, its seeds, and a code picks one and adds to its exponent and sign.
template <Scaling S>
class E2m1Decoder {
  static constexpr bool has_e4m3_scales = spec_of(S).scale_type == ScaleType::e4m3;
  static_assert(has_e4m3_scales || spec_of(S).scale_type == ScaleType::e8m0);

 public:
  /// A register must hold a table of 16 bytes, and `no_seed` must lie beyond one.
  static bool fits_registers() { return U16<m1>::lanes() >= 8 && U16<m1>::lanes() <= no_seed; }

  explicit E2m1Decoder([[maybe_unused]] const TensorFactors& of_tensor) {
    if constexpr (has_e4m3_scales) {
      auto strays = U32<m2>::splat(0, step_of<m2>());
      for_each_step(scales_.end - 1, step_of<m2>(), [&](size_t first, size_t vl) {
        auto factors = F32<m2>::load(code_table<Format::e4m3>.values + 1 + first, vl);
        factors = fmul(fmul(factors, of_tensor.in_order[0], vl), of_tensor.in_order[1], vl);
        const auto above_least = sub(view<uint32_t>(factors), bits_of(least_factor), vl);
        strays = max_keeping_tail(strays, strays, above_least, vl);
        const auto seed = [&](float magnitude) {
          const auto words = view<uint32_t>(fmul(factors, magnitude, vl));
          return sub(narrow_rounding<ties_even>(words, 16, vl), lowered * one_binade, vl);
        };
        store(seeds_ + 1 + first, side_by_side<uint16_t>(seed(0.5F), seed(0.75F), vl), vl);
      });
      if (largest_lane<uint32_t>(strays, step_of<m2>()) >
          bits_of(most_factor) - bits_of(least_factor))
        scales_ = {};
    }
  }

  [[nodiscard]] Range scales() const { return scales_; }

  MXKIT_DETAIL_LOOP void decode(const uint8_t* codes, size_t count, const uint8_t* scales,
                                Bf16* values) const {
    constexpr int group_log2 = group_log2_of<S>;
    constexpr size_t slack = most_lanes >> group_log2;
    uint32_t seeds[(longest_decoded_span >> group_log2) + slack];
    for_each_step(ceil_div(count, 1 << group_log2), step_of<m4>(), [&](size_t first, size_t vl) {
      store(seeds + first, seeds_of(U8<m4>::load(scales + first, vl), vl), vl);
    });
    const auto which = U8<m2>::load(which_seed, sizeof which_seed);
    const auto corrections = U8<m2>::load(correction_of, sizeof correction_of);
    constexpr int W = crowded_width;
    const size_t step = step_of<W>();
    const auto group_starts = bit_and(narrow(U16<W>::iota(step), group_log2 - 1, step), 0xFE, step);
    const size_t groups = step >> group_log2;
    const uint32_t* of_step = seeds;
    read_ahead(
        count, step,
        [&](size_t vl) {
          return U8<W - 1>::load(std::exchange(codes, codes + ((vl + 1) / 2)), (vl + 1) / 2);
        },
        [&](auto bytes, size_t vl) {
          const auto nibbles = unpack_codes(bytes, (vl + 1) / 2);
          const auto table = view<uint16_t>(
              Vec<uint32_t, m1>::load(std::exchange(of_step, of_step + groups), groups));
          const auto picks = gather_registers<uint8_t>(which, nibbles);
          const auto corrected = gather_registers<uint8_t>(corrections, nibbles);
          const auto picked =
              gather_registers<uint16_t>(table, __riscv_vwaddu_vv(picks, group_starts, vl));
          return __riscv_vwmaccu(__riscv_vwmaccu(picked, one_binade, nibbles, vl), one_binade,
                                 corrected, vl);
        },
        [&](auto bits, size_t vl) { store(&std::exchange(values, values + vl)->bits, bits, vl); });
  }

 private:
  /// Between these, half of a factor is normal and six times it is finite.
  static constexpr float least_factor = 0x1p-125F;
  static constexpr float most_factor = 0x1p125F;
  static constexpr uint8_t no_seed = 128;
  static constexpr uint8_t which_seed[16] = {no_seed, 0, 0, 1, 0, 1, 0, 1,
                                             no_seed, 0, 0, 1, 0, 1, 0, 1};
  /// A code and its correction add up to 0 for a zero, and else to `lowered` plus the binades
  /// between its seed and its magnitude. A sign makes that 256 more, which no byte could hold
  /// alone.
  static constexpr uint8_t correction_of[16] = {0,   3,   3,   2,   2,   1,   1,   0,
                                                248, 251, 251, 250, 250, 249, 249, 248};
  static constexpr uint16_t lowered = 4;

  /// Two in each word.
  template <class Bytes>
  MXKIT_DETAIL_INLINE auto seeds_of(Bytes scales, size_t vl) const {
    if constexpr (has_e4m3_scales) {
      return view<uint32_t>(look_up(reinterpret_cast<const float*>(seeds_), scales, vl));
    } else {
      const auto halves = sub(mul_widening(scales, one_binade, vl), (1 + lowered) * one_binade, vl);
      return side_by_side<uint16_t>(halves, add(halves, one_binade / 2, vl), vl);
    }
  }

  Range scales_ = has_e4m3_scales ? Range{1, spec_of(Format::e4m3).largest_code + 1U}
                                  : Range{bits_of(least_factor) >> f32_mantissa_bits,
                                          (bits_of(most_factor) >> f32_mantissa_bits) + 1};
  uint32_t seeds_[has_e4m3_scales ? spec_of(Format::e4m3).largest_code + 1 : 1];
};

/// Calls `body(span)`, for a `span` that takes `decoder` wherever it serves.
template <Scaling S, class Decoder, class General, class Body>
void with_decoder(const Decoder& decoder, int codes_a_byte_log2, General general, Body body) {
  constexpr int group_log2 = group_log2_of<S>;
  const Range served = decoder.scales();
  if (served.begin == served.end) return body(general);
  body([&](const uint8_t* codes, size_t count, const uint8_t* scales, Bf16* values) {
    const size_t groups = ceil_div(count, 1 << group_log2);
    uint8_t flags[longest_decoded_span >> group_log2];
    for_each_step(groups, step_of<m8>(), [&](size_t first, size_t vl) {
      const auto beyond_least =
          sub(U8<m8>::load(scales + first, vl), static_cast<uint8_t>(served.begin), vl);
      store(flags + first,
            sub_saturating(beyond_least, static_cast<uint8_t>(served.size() - 1), vl), vl);
    });
    for_each_run(flags, groups, shortest_run >> group_log2, [&](Range run, bool flagged) {
      const size_t first = run.begin << group_log2;
      const size_t length = lesser(run.end << group_log2, count) - first;
      if (flagged)
        return general(codes + (first >> codes_a_byte_log2), length, scales + run.begin,
                       values + first);
      decoder.decode(codes + (first >> codes_a_byte_log2), length, scales + run.begin,
                     values + first);
    });
  });
}

template <Scaling S, class Out, class General, class Body>
void with_span_decoder(Rvv, const DecodeRecipe<S>& recipe, const Out*, const MatrixShape& shape,
                       General general, Body body) {
  if constexpr (std::is_same_v<Out, Bf16>) {
    const FormatSpec& spec = spec_of(recipe.format);
    // Fewer elements would not repay a decoder's tables, nor shorter spans its set-up.
    const bool pays = shape.rows * shape.columns >= 2 * shortest_run &&
                      shape.columns >= shortest_run && E2m1Decoder<S>::fits_registers();
    // Adding to an exponent leaves no place for a tensor's factors.
    constexpr bool by_exponents = spec_of(S).scale_type == ScaleType::e8m0;
    if (pays && (!by_exponents || recipe.of_tensor.in_order[0] == 1)) {
      if (recipe.format == Format::e2m1)
        return with_decoder<S>(E2m1Decoder<S>(recipe.of_tensor), 1, general, body);
      if constexpr (by_exponents) {
        if (spec.is_fp8() && spec.has_negative_zero())
          return with_decoder<S>(Fp8Decoder<S>(spec, *recipe.elements), 0, general, body);
      }
    }
  }
  body(general);
}

/// Code `i` times `factors[i >> GroupLog2]`. `factors` has `spread_slack` items to spare.
template <int GroupLog2, class Out>
void dequantize_span(Rvv, std::integral_constant<int, GroupLog2>, const CodeTable& table,
                     const uint8_t* codes, size_t count, const float* factors, Out* values) {
  const bool nibbles = table.nibbles;
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    const auto lanes = load_codes<m2>(nibbles, codes + (nibbles ? first / 2 : first), vl);
    const auto decoded = look_up(table.values, lanes, vl);
    const auto* words = reinterpret_cast<const uint32_t*>(factors) + (first >> GroupLog2);
    const auto of_lanes = GroupLog2 == 0 ? U32<m2>::load(words, vl) : spread<GroupLog2, m4>(words);
    store_results(values + first, fmul(decoded, view<float>(of_lanes), vl), vl);
  });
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
