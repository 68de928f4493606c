/// RVV back end: bf16, fp16 and fp32 to and from fp32 lanes, with no half-precision extension.
#pragma once

#include "mxkit/detail/rvv/encode.hpp"

namespace mxkit::detail::rvv {

/// The vector that holds the bits of as many `T` as width `W` has lanes.
template <class T, int W>
using BitsVec = std::conditional_t<sizeof(T) == 4, U32<W>, U16<W>>;

template <int W, class T>
MXKIT_DETAIL_INLINE auto load_bits(const T* from, size_t stride, size_t vl) {
  return load<BitsVec<T, W>>(reinterpret_cast<const BitsOf<T>*>(from), stride, vl);
}

/// fp32 as sticky bf16, as if the `Ignored` bits were clear.
template <uint32_t Ignored, class Words>
MXKIT_DETAIL_INLINE auto to_bf16_ignoring(Words words, size_t vl) {
  if constexpr (Ignored == 0xFFFF) return narrow(words, 16, vl);
  if constexpr (Ignored != 0) words = bit_and(words, ~Ignored, vl);
  return to_sticky_bf16(words, vl);
}

/// The 16 bits that order magnitudes and carry the sign: the value itself, or sticky bf16 for fp32.
template <class T, uint32_t Ignored = 0, class Bits>
MXKIT_DETAIL_INLINE auto to_halves(Bits bits, size_t vl) {
  if constexpr (sizeof(T) == 4) {
    return to_bf16_ignoring<Ignored>(bits, vl);
  } else {
    return bits;
  }
}

template <int W, uint32_t Ignored = 0, class T>
MXKIT_DETAIL_INLINE auto load_halves(const T* from, size_t vl) {
  return to_halves<T, Ignored>(load_bits<W>(from, 1, vl), vl);
}

/// fp16 magnitudes in fp32's fields. That is the value times 2^-112, subnormals included.
template <class Halves>
MXKIT_DETAIL_INLINE auto fp16_fields(Halves magnitudes, size_t vl) {
  return view<float>(mul_widening(magnitudes, 1 << 13, vl));
}

/// Finite magnitudes of type `T` as fp32.
template <class T, class Bits>
MXKIT_DETAIL_INLINE auto widen_magnitudes(Bits bits, size_t vl) {
  if constexpr (std::is_same_v<T, Fp16>) {
    return fmul(fp16_fields(bits, vl), 0x1p112F, vl);
  } else if constexpr (std::is_same_v<T, Bf16>) {
    return view<float>(mul_widening(add_saturating(bits, bits, vl), 0x8000, vl));
  } else {
    return view<float>(bits);
  }
}

/// The finite 16-bit values in the upper halves of `words`, whose lower halves are 0.
template <class T, class Words>
MXKIT_DETAIL_INLINE auto widen_upper(Words words, size_t vl) {
  if constexpr (std::is_same_v<T, Bf16>) {
    return view<float>(words);
  } else {
    const auto shifted = view<uint32_t>(__riscv_vsra(view<std::int32_t>(words), 3, vl));
    return fmul(view<float>(bit_and(shifted, 0x8FFF'FFFFU, vl)), 0x1p112F, vl);
  }
}

/// Any values of type `T` as fp32.
template <class T, class Bits>
MXKIT_DETAIL_INLINE auto to_values(Bits bits, size_t vl) {
  if constexpr (std::is_same_v<T, float>) {
    return view<float>(bits);
  } else {
    const auto lower = mul_widening(bits, 0x8000, vl);
    const auto upper = view<float>(add_saturating(lower, lower, vl));
    if constexpr (std::is_same_v<T, Bf16>) {
      return upper;
    } else {
      const auto magnitudes = bit_and(bits, 0x7FFF, vl);
      const auto words = view<uint32_t>(widen_magnitudes<Fp16>(magnitudes, vl));
      const auto special = above(magnitudes, 0x7BFF, vl);
      return __riscv_vfsgnj(view<float>(__riscv_vor_mu(special, words, words, f32_infinity, vl)),
                            upper, vl);
    }
  }
}

template <int W, class T>
MXKIT_DETAIL_INLINE auto load_values(const T* from, size_t stride, size_t vl) {
  return to_values<T>(load_bits<W>(from, stride, vl), vl);
}

template <class Floats>
MXKIT_DETAIL_INLINE auto magnitude_bits(Floats values, size_t vl) {
  return bit_and(view<uint32_t>(values), f32_magnitude, vl);
}

/// The upper 16 bits of each value, which have its sign.
template <class Floats>
MXKIT_DETAIL_INLINE auto upper_halves(Floats values, size_t vl) {
  return narrow(view<uint32_t>(values), 16, vl);
}

template <class Floats>
MXKIT_DETAIL_INLINE auto is_nan(Floats values, size_t vl) {
  return __riscv_vmfne(values, values, vl);
}

/// The `store_results` take those of arithmetic, whose NaNs RISC-V has already made canonical.
template <class Floats>
MXKIT_DETAIL_INLINE void store_results(float* to, Floats values, size_t vl) {
  store(to, values, vl);
}

template <class Floats>
MXKIT_DETAIL_INLINE void store_results(Bf16* to, Floats values, size_t vl) {
  store(&to->bits, narrow_rounding<ties_even>(view<uint32_t>(values), 16, vl), vl);
}

template <class Floats>
MXKIT_DETAIL_INLINE void store_results(Fp16* to, Floats values, size_t vl) {
  const auto words = magnitude_bits(values, vl);
  const auto normal = narrow_rounding<ties_even>(sub_saturating(words, 112U << 23, vl), 13, vl);
  // One ulp of 0.5 is fp16's subnormal step, so the sum does the rounding.
  const auto subnormal = narrow(view<uint32_t>(fadd(view<float>(words), 0.5F, vl)), 0, vl);
  const auto magnitudes =
      merge(min(normal, 0x7C00, vl), subnormal, below(words, bits_of(0x1p-14F), vl), vl);
  const auto signs = bit_and(upper_halves(values, vl), 0x8000, vl);
  store(&to->bits, merge(bit_or(magnitudes, signs, vl), 0x7E00, is_nan(values, vl), vl), vl);
}

template <Format F, class Floats>
MXKIT_DETAIL_INLINE void store_results(Fp8<F>* to, Floats values, size_t vl) {
  store(&to->bits, cast<F>(values, vl), vl);
}

}  // namespace mxkit::detail::rvv
