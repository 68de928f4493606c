/// RVV back end: ways to round NVFP4's scaled elements to e2m1.
///
/// Times 2^-126, e2m1's subnormals line up with fp32's. The upper ten bits of the product are then
/// the sign, six zeros and the code's magnitude, and a narrowing shift rounds them. Two encoders
/// leave such signed 16-bit lanes, the magnitude less 512 for a sign; `as_bytes` makes codes of
/// them.
#pragma once

#include "mxkit/detail/nvfp4/rvv_scales.hpp"

namespace mxkit::detail::rvv {

inline constexpr int nibble_shift = f32_mantissa_bits - spec_of(Format::e2m1).mantissa_bits;

template <class Floats>
MXKIT_DETAIL_INLINE auto lined_up(Floats scaled, size_t vl) {
  return view<uint32_t>(fmul(scaled, power_of_two(spec_of(Format::e2m1).bias - f32_bias), vl));
}

/// For magnitudes under 7, made of 16-bit values and `nudged` factors.
struct QuickNibbles {
  template <class Floats, class Random>
  MXKIT_DETAIL_INLINE static auto encode(Floats scaled, Random, size_t vl) {
    const auto words = view<std::int32_t>(lined_up(scaled, vl));
    return view<uint16_t>(__riscv_vnclip(words, nibble_shift, ties_even, vl));
  }
};

/// For any product, whose NaN is positive and so saturates to the code that a NaN has.
struct NearestNibbles {
  template <class Floats, class Random>
  MXKIT_DETAIL_INLINE static auto encode(Floats scaled, Random, size_t vl) {
    const auto exponent = unscaled<Format::e2m1, lmul_of<Floats> - 1>(vl);
    return encode_fp32<Format::e2m1, Round::rint, true>(view<uint32_t>(scaled), exponent, vl);
  }
};

/// For any product, whose NaN is positive. `random()` gives a byte in each 16-bit lane. Added to
/// the eight bits below the code, it carries with the right odds. No bit below those counts, and
/// clearing them first keeps `lined_up` from rounding.
struct StochasticNibbles {
  template <class Floats, class Random>
  MXKIT_DETAIL_INLINE static auto encode(Floats scaled, Random random, size_t vl) {
    constexpr uint16_t lowest_place = 1 << (nibble_shift - 8);
    constexpr std::int16_t largest = spec_of(Format::e2m1).largest_code;
    const auto cut = view<float>(bit_and(view<uint32_t>(scaled), ~(lowest_place - 1U), vl));
    const auto sums = __riscv_vwmaccu(lined_up(cut, vl), lowest_place, random(), vl);
    const auto codes = __riscv_vnsra(view<std::int32_t>(sums), nibble_shift, vl);
    // The signed minimum saturates the positive ones, and the unsigned one the negative.
    return min(view<uint16_t>(__riscv_vmin(codes, largest, vl)),
               static_cast<uint16_t>(largest - 512), vl);
  }
};

template <Round M>
using GeneralNibbles =
    std::conditional_t<M == Round::stochastic, StochasticNibbles, NearestNibbles>;
/// For blocks without a flag.
template <class In, Round M>
using FastNibbles = std::conditional_t<has_quick_nibbles<In, M>, QuickNibbles, GeneralNibbles<M>>;

/// An encoder's codes as bytes. It also serves `even + 16 * odd`, whose upper byte is
/// -2 * (even's sign + 16 * odd's).
template <int W, class Codes>
MXKIT_DETAIL_INLINE auto as_bytes(Codes codes, size_t vl) {
  if constexpr (std::is_same_v<Codes, typename U8<W>::Type>) {
    return codes;
  } else {
    return mul_add(narrow(codes, 0, vl), static_cast<uint8_t>(-4), narrow(codes, 8, vl), vl);
  }
}

/// The byte of each two scaled elements. `random()` gives their two random bytes.
template <class Encoder, int W, class Floats, class Random>
MXKIT_DETAIL_INLINE auto encode_pairs(Floats even, Floats odd, Random random, size_t vl) {
  const auto low = Encoder::encode(even, [&] { return bit_and(random(), 0xFF, vl); }, vl);
  const auto high = Encoder::encode(odd, [&] { return shift_right(random(), 8, vl); }, vl);
  return as_bytes<W>(mul_add(low, 16, high, vl), vl);
}

}  // namespace mxkit::detail::rvv
