/// RVV back end: the block scales of matmul's inner loops, and when they may be fused.
#pragma once

#include "mxkit/detail/matmul/rvv/slice.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// Scales are *moderate* from 2^-50 to 2^50. A product of two such is normal, and so is that times
/// a k-block's sum. The sum may then take A's scale first, and B's in a fused multiply-add:
/// - An E8M0 scale of B only moves the exponent, so it changes no rounding.
/// - Under an E4M3 scale of B, every product is exact if A has one digit and scale bytes. The sum
///   has at most 16 bits, and each E4M3 scale adds 4.
///
/// Every E4M3 scale is moderate, or 0 or NaN, which do no harm.
inline constexpr int moderate_exponent = 50;

/// A's scales are fast if they allow the fused multiply-add.
inline bool are_fast_scales(Rvv, const MatmulRecipe& recipe, const float* scales, size_t count) {
  if (recipe.method.arithmetic == Arithmetic::floats) return false;
  if (recipe.a_scale_type == ScaleType::e4m3) return true;
  if (recipe.a_scale_type == ScaleType::floats && recipe.b_scale_type != ScaleType::e8m0)
    return false;
  constexpr uint32_t lowest = bits_of(power_of_two(-moderate_exponent));
  const size_t widest = lesser(count, F32<m2>::lanes());
  auto farthest = U32<m2>::splat(0, widest);
  for_each_step(count, F32<m2>::lanes(), [&](size_t first, size_t vl) {
    const auto bits = view<uint32_t>(F32<m2>::load(scales + first, vl));
    farthest = max_keeping_tail(farthest, farthest, sub(bits, lowest, vl), vl);
  });
  return !any(above(farthest, bits_of(power_of_two(moderate_exponent)) - lowest, widest), widest);
}

/// Takes e8m0 bytes into `farthest`, which starts as zeros.
template <class Bytes>
MXKIT_DETAIL_INLINE void note_scales(Bytes& farthest, Bytes bytes, size_t vl) {
  farthest = max(farthest, sub(bytes, f32_bias - moderate_exponent, vl), vl);
}
template <class Bytes>
MXKIT_DETAIL_INLINE bool were_moderate(Bytes farthest, size_t vl) {
  return !any(above(farthest, 2 * moderate_exponent, vl), vl);
}

/// An e8m0 byte times 256 is twice the upper half of its float, unless it is 00 or FF.
template <class Bytes>
MXKIT_DETAIL_INLINE auto doubled_halves(Bytes bytes, size_t vl) {
  return __riscv_vwmaccu(mul_widening(bytes, uint8_t{128}, vl), 128, bytes, vl);
}
template <class Halves>
MXKIT_DETAIL_INLINE auto from_doubled_halves(Halves doubled, size_t vl) {
  return view<float>(mul_widening(doubled, uint16_t{0x8000}, vl));
}

/// Both 00, which is 2^-127, and FF, a NaN, need the first bit of the mantissa.
template <class Bytes>
MXKIT_DETAIL_INLINE auto e8m0_values(Bytes bytes, size_t vl) {
  const auto next = add(bytes, 1, vl);
  const auto doubled = doubled_halves(bytes, vl);
  return from_doubled_halves(__riscv_vwaddu_wx_mu(below(next, 2, vl), doubled, doubled, 0x80, vl),
                             vl);
}

/// Moves the codes' fields into fp32's, as `Fields` does, and corrects the exponent.
template <class Bytes>
MXKIT_DETAIL_INLINE auto e4m3_values(Bytes bytes, size_t vl) {
  const auto nans = equal(add(bytes, bytes, vl), 0xFE, vl);
  const auto halves = mul_signed_by_unsigned(view<std::int8_t>(bytes), uint8_t{128}, vl);
  const auto words = view<uint32_t>(mul_signed_by_unsigned(halves, uint16_t{1 << 13}, vl));
  const auto values = fmul(view<float>(bit_and(words, 0x87F0'0000, vl)), 0x1p120F, vl);
  return __riscv_vfmerge(values, float_of(f32_nan), nans, vl);
}

/// Steps through the scales of a slice's k-blocks.
template <int W>
class Scales {
 public:
  explicit Scales(const Slice<W>& slice)
      : a_stride_(slice.target->k_block_stride),
        of_a_(slice.target->scales + (slice.k_blocks.begin * a_stride_) +
              (slice.row * slice.target->a->row_stride)),
        of_b_(slice.chunk->scales.at(slice.column, slice.k_blocks.begin)),
        b_stride_(slice.chunk->scales.k_block_stride),
        line_stride_(slice.chunk->scales.line_stride),
        b_scale_type_(slice.recipe->b_scale_type) {}

  [[nodiscard]] const uint8_t* first_of_b() const { return of_b_; }
  [[nodiscard]] size_t line_stride() const { return line_stride_; }
  [[nodiscard]] float of_a() const { return *of_a_; }
  [[nodiscard]] MXKIT_DETAIL_INLINE auto bytes_of_b(size_t vl) const {
    return load<U8<W>>(of_b_, line_stride_, vl);
  }
  [[nodiscard]] MXKIT_DETAIL_INLINE typename F32<W>::Type of_b(size_t vl) const {
    if (!is_scale_byte(b_scale_type_)) {
      const auto* floats = reinterpret_cast<const float*>(of_b_);
      return line_stride_ == 0 ? F32<W>::splat(*floats, vl) : F32<W>::load(floats, vl);
    }
    const auto bytes = bytes_of_b(vl);
    return b_scale_type_ == ScaleType::e8m0 ? e8m0_values(bytes, vl) : e4m3_values(bytes, vl);
  }
  void next_k_block() {
    of_a_ += a_stride_;
    of_b_ += b_stride_;
  }

 private:
  size_t a_stride_;
  const float* of_a_;
  const uint8_t* of_b_;
  size_t b_stride_;
  size_t line_stride_;
  ScaleType b_scale_type_;
};

/// sum * (sa * sb), with both roundings.
template <class Floats>
MXKIT_DETAIL_INLINE auto scaled(Floats sum, float of_a, Floats of_b, size_t vl) {
  return fmul(sum, fmul(of_b, of_a, vl), vl);
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
