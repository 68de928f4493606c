/// RVV and Zve32x back ends: from FP8 and e2m1 blocks straight to bf16, in integer lanes.
///
/// While a value stays normal, a power of two only adds to its exponent field. So each decoder
/// serves a range of scale bytes, and leaves other blocks to loop.hpp's general path through fp32.
#pragma once

#include "mxkit/detail/dequantize/recipe.hpp"
#include "mxkit/detail/dequantize/rvv_products.hpp"
#include "mxkit/detail/rvv/bytes.hpp"
#include "mxkit/detail/rvv/decode.hpp"
#include "mxkit/detail/rvv/groups.hpp"
#include "mxkit/detail/rvv/values.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

inline constexpr uint8_t one_binade = 1 << bf16_mantissa_bits;

/// Whether the decoders look codes up in registers, or else compute what the tables hold. A
/// register must hold 16 bytes, and in a wide one a gather costs more than the arithmetic.
inline bool gathers_pay() { return U8<m2>::lanes() >= 16 && U8<m2>::lanes() <= 32; }

/// `table[indices]`, or 0 beyond the table's one register.
template <class T, class Table, class Indices>
MXKIT_DETAIL_INLINE Indices gather_registers(Table table, Indices indices) {
  using Register = Vec<T, m1>;
  return from_registers<T, lmul_of<Indices>>([&](auto index) {
    return gather(table, Register::template register_at<index>(indices), Register::lanes());
  });
}

/// An FP8 code has at most four significant bits, so its value is exact in bf16. A normal code
/// already has bf16's fields, and a subnormal one loses something to being normalised.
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
    return {size_t{spec_.bias} + most_places, static_cast<size_t>(nan_scale - spec_.emax())};
  }

  template <bool Gathers>
  MXKIT_DETAIL_LOOP void decode(std::bool_constant<Gathers>, const uint8_t* codes, size_t count,
                                const uint8_t* scales, Bf16* values) const {
    constexpr int group_log2 = group_log2_of<S>;
    const auto lowering = static_cast<uint8_t>(spec_.bias + (Gathers ? 0 : most_places));
    uint8_t keys[(longest_decoded_span >> group_log2) + spread_slack];
    for_each_step(ceil_div(count, 1 << group_log2), step_of<m4>(), [&](size_t first, size_t vl) {
      store(keys + first, sub(U8<m4>::load(scales + first, vl), lowering, vl), vl);
    });
    [[maybe_unused]] const auto losses =
        zero_from<uint8_t>(U8<m2>::load(losses_, sizeof losses_), sizeof losses_, U8<m2>::lanes());
    const auto one_step = static_cast<uint8_t>(one_binade >> spec_.mantissa_bits);
    [[maybe_unused]] const auto least_normal = static_cast<uint8_t>(1 << spec_.mantissa_bits);
    const size_t step = step_of<m8>();
    auto largest = U8<m8>::splat(0, step);
    whole_steps_then_rest(count, step, [&](size_t first, size_t vl) {
      const auto of_lanes = spread<group_log2, m4>(keys + (first >> group_log2));
      const auto bytes = U8<m8>::load(codes + first, vl);
      const auto magnitudes = bit_and(bytes, 0x7F, vl);
      largest = max_keeping_tail(largest, largest, magnitudes, vl);
      auto bits = U16<m8>::undefined();
      if constexpr (Gathers) {
        const auto fields = sub(magnitudes, gather_registers<uint8_t>(losses, magnitudes), vl);
        bits = view<uint16_t>(mul_signed_by_unsigned(view<std::int8_t>(fields), one_step, vl));
      } else {
        bits = mul_widening(raised_fields(magnitudes, least_normal, vl), one_step, vl);
      }
      bits = __riscv_vwmaccu_mu(not_equal(magnitudes, 0, vl), bits, one_binade, of_lanes, vl);
      const auto signs = sub_saturating(bytes, magnitudes, vl);
      bits = __riscv_vwmaccu(__riscv_vwmaccu(bits, 0x80, signs, vl), 0x80, signs, vl);
      store(&values[first].bits, bits, vl);
    });
    if (any(above(largest, spec_.largest_code, step), step)) mend_nonfinite(codes, count, values);
  }

 private:
  /// Normalising shifts a mantissa by up to this.
  static constexpr uint8_t most_places = 3;

  /// The normalised fields, with `most_places` added to the exponent, or 0 for a zero. Each binade
  /// below the least normal code doubles what a step of the code adds to them.
  template <class Bytes>
  MXKIT_DETAIL_INLINE static Bytes raised_fields(Bytes magnitudes, uint8_t least_normal,
                                                 size_t vl) {
    auto fields = add(magnitudes, min(magnitudes, least_normal, vl), vl);
    fields = mul_add(fields, 2, min(magnitudes, least_normal / 2, vl), vl);
    return mul_add(fields, 4, min(magnitudes, least_normal / 4, vl), vl);
  }

  /// No scale changes an Inf or a NaN.
  void mend_nonfinite(const uint8_t* codes, size_t count, Bf16* values) const {
    for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
      const auto bytes = U8<m2>::load(codes + first, vl);
      const auto is_special = above(bit_and(bytes, 0x7F, vl), spec_.largest_code, vl);
      if (!any(is_special, vl)) return;
      __riscv_vse16(is_special, &values[first].bits,
                    upper_halves(look_up(words_of(elements_.values), bytes, vl), vl), vl);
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
  explicit E2m1Decoder([[maybe_unused]] const TensorFactors& of_tensor) {
    if constexpr (has_e4m3_scales) {
      float of_scales[std::extent_v<decltype(seeds_)> - 1];
      const size_t count = std::extent_v<decltype(of_scales)>;
      const uint32_t* const values = words_of(code_table<Format::e4m3>.values + 1);
      for_each_step(count, step_of<m4>(), [&](size_t first, size_t vl) {
        store(words_of(of_scales + first), U32<m4>::load(values + first, vl), vl);
      });
      of_tensor.apply(Rvv{}, of_scales, count);
      auto strays = U32<m2>::splat(0, step_of<m2>());
      for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
        const auto factors = U32<m2>::load(words_of(of_scales + first), vl);
        const auto above_least = sub(factors, bits_of(least_factor), vl);
        strays = max_keeping_tail(strays, strays, above_least, vl);
        const auto seed = [&](float magnitude) {
          const auto words = multiply(U32<m2>::splat(bits_of(magnitude), vl), factors, vl);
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

  MXKIT_DETAIL_LOOP void decode(std::true_type /*gathers*/, const uint8_t* codes, size_t count,
                                const uint8_t* scales, Bf16* values) const {
    uint32_t seeds[most_groups];
    for_each_step(ceil_div(count, 1 << group_log2), step_of<m4>(), [&](size_t first, size_t vl) {
      store(seeds + first, seeds_of(U8<m4>::load(scales + first, vl), vl), vl);
    });
    const auto which = U8<m2>::load(which_seed, sizeof which_seed);
    const auto corrections = U8<m2>::load(correction_of, sizeof correction_of);
    const size_t step = step_of<W>();
    const auto group_starts = bit_and(narrow(U16<W>::iota(step), group_log2 - 1, step), 0xFE, step);
    const size_t groups = step >> group_log2;
    const uint32_t* of_step = seeds;
    for_each_step_of(codes, count, values, [&](auto nibbles, size_t vl) {
      const auto table =
          view<uint16_t>(Vec<uint32_t, m1>::load(std::exchange(of_step, of_step + groups), groups));
      const auto picks = gather_registers<uint8_t>(which, nibbles);
      const auto corrected = gather_registers<uint8_t>(corrections, nibbles);
      const auto picked =
          gather_registers<uint16_t>(table, __riscv_vwaddu_vv(picks, group_starts, vl));
      return __riscv_vwmaccu(__riscv_vwmaccu(picked, one_binade, nibbles, vl), one_binade,
                             corrected, vl);
    });
  }

  /// Normalised, a code's fields count half binades from the first seed. Odd ones stand for the
  /// second seed, which lies half a binade and an excess above it. A power of two has no excess.
  MXKIT_DETAIL_LOOP void decode(std::false_type /*gathers*/, const uint8_t* codes, size_t count,
                                const uint8_t* scales, Bf16* values) const {
    uint8_t exponents[most_groups];
    [[maybe_unused]] uint8_t mantissas[has_e4m3_scales ? most_groups : 1];
    [[maybe_unused]] uint8_t excesses[has_e4m3_scales ? most_groups : 1];
    for_each_step(ceil_div(count, 1 << group_log2), step_of<m4>(), [&](size_t first, size_t vl) {
      const auto bytes = U8<m4>::load(scales + first, vl);
      if constexpr (has_e4m3_scales) {
        const auto both = seeds_of(bytes, vl);
        const auto seeds = narrow(both, 0, vl);
        const auto gaps = narrow(sub(narrow(both, 16, vl), seeds, vl), 0, vl);
        store(exponents + first, add(narrow(seeds, bf16_mantissa_bits, vl), lowered, vl), vl);
        store(mantissas + first, bit_and(narrow(seeds, 0, vl), one_binade - 1, vl), vl);
        store(excesses + first, sub(gaps, one_binade / 2, vl), vl);
      } else {
        store(exponents + first, sub(bytes, 1, vl), vl);
      }
    });
    size_t done = 0;
    for_each_step_of(codes, count, values, [&](auto nibbles, size_t vl) {
      const size_t group = std::exchange(done, done + vl) >> group_log2;
      const auto magnitudes = bit_and(nibbles, 7, vl);
      const auto less_one = sub_saturating(magnitudes, 1, vl);
      const auto fields = min(magnitudes, add(less_one, less_one, vl), vl);
      const auto is_not_zero = not_equal(magnitudes, 0, vl);
      auto bits = __riscv_vwmaccu_mu(is_not_zero, mul_widening(fields, one_binade / 2, vl),
                                     one_binade, spread<group_log2, W - 1>(exponents + group), vl);
      if constexpr (has_e4m3_scales) {
        const auto steps =
            mul_add(spread<group_log2, W - 1>(mantissas + group), bit_and(fields, 1, vl),
                    spread<group_log2, W - 1>(excesses + group), vl);
        bits = __riscv_vwaddu_wv_mu(is_not_zero, bits, bits, steps, vl);
      }
      return __riscv_vor_mu(above(nibbles, 7, vl), bits, bits, 0x8000, vl);
    });
  }

 private:
  static constexpr int W = crowded_width;
  static constexpr int group_log2 = group_log2_of<S>;
  /// With those that a step reads beyond a span's.
  static constexpr size_t most_groups = (longest_decoded_span >> group_log2) + spread_slack;
  /// Between these, half of a factor is normal and six times it is finite.
  static constexpr float least_factor = 0x1p-125F;
  static constexpr float most_factor = 0x1p125F;
  /// It lies beyond a register, so it gathers a zero.
  static constexpr uint8_t no_seed = 128;
  static constexpr uint8_t which_seed[16] = {no_seed, 0, 0, 1, 0, 1, 0, 1,
                                             no_seed, 0, 0, 1, 0, 1, 0, 1};
  /// A code and its correction add up to 0 for a zero, and else to `lowered` plus the binades
  /// between its seed and its magnitude. A sign makes that 256 more, which no byte could hold
  /// alone.
  static constexpr uint8_t correction_of[16] = {0,   3,   3,   2,   2,   1,   1,   0,
                                                248, 251, 251, 250, 250, 249, 249, 248};
  static constexpr uint16_t lowered = 4;

  /// Stores `bits_of_codes(a code in each lane, vl)`.
  template <class Decode>
  MXKIT_DETAIL_INLINE static void for_each_step_of(const uint8_t* codes, size_t count, Bf16* values,
                                                   Decode bits_of_codes) {
    read_ahead(
        count, step_of<W>(),
        [&](size_t vl) {
          return U8<W - 1>::load(std::exchange(codes, codes + ((vl + 1) / 2)), (vl + 1) / 2);
        },
        [&](auto bytes, size_t vl) MXKIT_DETAIL_INLINED {
          MXKIT_DETAIL_CALL return bits_of_codes(unpack_codes(bytes, (vl + 1) / 2), vl);
        },
        [&](auto bits, size_t vl) { store(&std::exchange(values, values + vl)->bits, bits, vl); });
  }

  /// Two in each word.
  template <class Bytes>
  MXKIT_DETAIL_INLINE auto seeds_of(Bytes scales, size_t vl) const {
    if constexpr (has_e4m3_scales) {
      return look_up(seeds_, scales, vl);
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

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
