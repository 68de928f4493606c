/// RVV and Zve32x back ends: the loops over a span.
#pragma once

#include "mxkit/detail/dequantize/rvv_decoders.hpp"
#include "mxkit/detail/dequantize/scalar.hpp"
#include "mxkit/detail/rvv/runs.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// Calls `body(span)`, for a `span` that takes `decoder` wherever it serves.
template <Scaling S, class Decoder, class General, class Body>
void with_decoder(const Decoder& decoder, int codes_a_byte_log2, General general, Body body) {
  constexpr int group_log2 = group_log2_of<S>;
  const Range served = decoder.scales();
  if (served.begin == served.end) return body(general);
  const auto decode = [&](const uint8_t* codes, size_t count, const uint8_t* scales, Bf16* values) {
    if (gathers_pay()) return decoder.decode(std::true_type(), codes, count, scales, values);
    decoder.decode(std::false_type(), codes, count, scales, values);
  };
  const auto span = [&](const uint8_t* codes, size_t count, const uint8_t* scales,
                        Bf16* values) MXKIT_DETAIL_INLINED {
    const size_t groups = ceil_div(count, 1 << group_log2);
    uint8_t flags[longest_decoded_span >> group_log2];
    bool has_flags = false;
    for_each_step(groups, step_of<m8>(), [&](size_t first, size_t vl) {
      const auto beyond_least =
          sub(U8<m8>::load(scales + first, vl), static_cast<uint8_t>(served.begin), vl);
      const auto beyond_most =
          sub_saturating(beyond_least, static_cast<uint8_t>(served.size() - 1), vl);
      store(flags + first, beyond_most, vl);
      has_flags |= any(not_equal(beyond_most, 0, vl), vl);
    });
    if (!has_flags) return decode(codes, count, scales, values);
    for_each_run(flags, groups, shortest_run >> group_log2, [&](Range run, bool flagged) {
      const size_t first = run.begin << group_log2;
      const size_t length = lesser(run.end << group_log2, count) - first;
      const uint8_t* const of_run = codes + (first >> codes_a_byte_log2);
      if (flagged) return general(of_run, length, scales + run.begin, values + first);
      decode(of_run, length, scales + run.begin, values + first);
    });
  };
  body(span);
}

template <Scaling S, class Out, class General, class Body>
void with_span_decoder(Rvv, const DecodeRecipe<S>& recipe, const Out*, const MatrixShape& shape,
                       General general, Body body) {
  if constexpr (std::is_same_v<Out, Bf16>) {
    const FormatSpec& spec = spec_of(recipe.format);
    // Fewer elements would not repay a decoder's tables, nor shorter spans its set-up.
    const bool pays =
        shape.rows * shape.columns >= 2 * shortest_run && shape.columns >= shortest_run;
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

/// `spread` for a step of width `m2`, where a register holds two groups, without a gather.
MXKIT_DETAIL_INLINE auto spread_in_pairs(const float* factors) {
  using Register = Vec<uint32_t, m1>;
  const size_t vl = Register::lanes();
  return from_registers<uint32_t, m4>([&](size_t index) {
    const auto second = Register::splat(bits_of(factors[(2 * index) + 1]), vl);
    return __riscv_vmv_v_tu(second, bits_of(factors[2 * index]), vl / 2);
  });
}

/// `to_lanes(the factors from a step's first group on, vl)` gives each lane its factor.
template <int GroupLog2, class Out, class ToLanes>
MXKIT_DETAIL_INLINE void multiply_codes(const CodeTable& table, const uint8_t* codes, size_t count,
                                        const float* factors, Out* values, ToLanes to_lanes) {
  const bool nibbles = table.nibbles;
  const auto codes_from = [=](size_t first) { return codes + (nibbles ? first / 2 : first); };
  const auto for_each_pair = [&](auto use) MXKIT_DETAIL_INLINED {
    for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) MXKIT_DETAIL_INLINED {
      const auto lanes = load_codes<m2>(nibbles, codes_from(first), vl);
      const auto decoded = look_up(words_of(table.values), lanes, vl);
      use(first, decoded, to_lanes(factors + (first >> GroupLog2), vl), vl);
    });
  };
  // Rare steps are mended afterwards. With a branch to them, this loop would set `vxrm` every time.
  bool serves_all = true;
  for_each_pair([&](size_t first, auto decoded, auto of_lanes, size_t vl) MXKIT_DETAIL_INLINED {
    serves_all &= can_multiply(decoded, of_lanes, vl);
    store_products(values + first, multiply(decoded, of_lanes, vl), vl);
  });
  if (serves_all) return;
  for_each_pair([&](size_t first, auto decoded, auto of_lanes, size_t vl) MXKIT_DETAIL_INLINED {
    if (can_multiply(decoded, of_lanes, vl)) return;
    dequantize_span(scalar::Scalar{}, std::integral_constant<int, GroupLog2>(), table,
                    codes_from(first), vl, factors + (first >> GroupLog2), values + first);
  });
}

/// Code `i` times `factors[i >> GroupLog2]`. `factors` has `spread_slack` items to spare.
template <int GroupLog2, class Out>
void dequantize_span(Rvv, std::integral_constant<int, GroupLog2>, const CodeTable& table,
                     const uint8_t* codes, size_t count, const float* factors, Out* values) {
  // Knowing this, the compiler sets `vxrm` before its caller's loop over rows.
  if (count == 0) __builtin_unreachable();
  if constexpr (1 << GroupLog2 == short_block) {
    const auto in_pairs = [](const float* from, size_t)
                              MXKIT_DETAIL_INLINED { return spread_in_pairs(from); };
    if (Vec<uint32_t, m1>::lanes() == 2 * short_block)
      return multiply_codes<GroupLog2>(table, codes, count, factors, values, in_pairs);
  }
  const auto to_lanes = [](const float* from, [[maybe_unused]] size_t vl) MXKIT_DETAIL_INLINED {
    if constexpr (GroupLog2 == 0) {
      return U32<m2>::load(words_of(from), vl);
    } else {
      return spread<GroupLog2, m4>(words_of(from));
    }
  };
  multiply_codes<GroupLog2>(table, codes, count, factors, values, to_lanes);
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
