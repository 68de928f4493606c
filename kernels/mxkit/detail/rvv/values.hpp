/// RVV back end: bf16, fp16 and fp32 to and from fp32 lanes.
#pragma once

#include "mxkit/detail/rvv/encode.hpp"
#include "mxkit/detail/rvv/fp16.hpp"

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

/// Bits that have no sign, and are in the order of the magnitudes: twice the magnitude's own. On
/// some cores adding costs half of what masking does.
template <class Bits>
MXKIT_DETAIL_INLINE Bits doubled(Bits bits, size_t vl) {
  return add(bits, bits, vl);
}

/// The magnitudes of finite values of type `T` as fp32.
template <class T, class Bits>
MXKIT_DETAIL_INLINE auto to_magnitudes(Bits bits, size_t vl) {
  if constexpr (std::is_same_v<T, Fp16>) {
    return fmul(view<float>(mul_widening(doubled(bits, vl), 1 << 12, vl)), 0x1p112F, vl);
  } else if constexpr (std::is_same_v<T, Bf16>) {
    return view<float>(mul_widening(doubled(bits, vl), 0x8000, vl));
  } else {
    return view<float>(bit_and(bits, f32_magnitude, vl));
  }
}

/// The fp32 bits of finite magnitudes, with vector floats or without.
template <class T, class Bits>
MXKIT_DETAIL_INLINE auto magnitude_words(Bits bits, size_t vl) {
  if constexpr (sizeof(T) == 4) {
    return bits;
  } else if constexpr (std::is_same_v<T, Fp16> && !Rvv::has_vector_floats) {
    return fp16_words(bits, vl);
  } else {
    return view<uint32_t>(widen_magnitudes<T>(bits, vl));
  }
}

/// The finite 16-bit values in the lower (0) or upper (1) halves of `words`.
template <class T, int Half, class Words>
MXKIT_DETAIL_INLINE auto widen_half(Words words, size_t vl) {
  if constexpr (std::is_same_v<T, Fp16>) {
    return widen_fp16_half<Half>(words, vl);
  } else {
    return view<float>(Half == 0 ? shift_left(words, 16, vl) : bit_and(words, 0xFFFF'0000U, vl));
  }
}

/// Any values of type `T` as fp32.
template <class T, class Bits>
MXKIT_DETAIL_INLINE auto to_values(Bits bits, size_t vl) {
  if constexpr (std::is_same_v<T, Fp16>) {
    return widen_fp16(bits, vl);
  } else if constexpr (std::is_same_v<T, Bf16>) {
    const auto lower = mul_widening(bits, 0x8000, vl);
    return view<float>(add_saturating(lower, lower, vl));
  } else {
    return view<float>(bits);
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

/// Each `store_results` takes results of arithmetic, whose NaNs RISC-V has already made canonical.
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
  store(&to->bits, narrow_to_fp16(values, vl), vl);
}

template <Format F, class Floats>
MXKIT_DETAIL_INLINE void store_results(Fp8<F>* to, Floats values, size_t vl) {
  store(&to->bits, cast<F>(values, vl), vl);
}

}  // namespace mxkit::detail::rvv
