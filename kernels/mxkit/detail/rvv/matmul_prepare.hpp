/// RVV back end: preparing A, and B's scales, for the inner loops.
#pragma once

#include "mxkit/detail/rvv/matmul.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// The codes of one line from an even `k` on, one to a lane.
template <int W>
MXKIT_DETAIL_INLINE auto load_line(const StoredCodes& from, size_t line, size_t k, size_t vl) {
  const int halving = from.packed ? 1 : 0;
  if (!from.nontail)
    return load_codes<W>(from.packed, from.codes + (line * from.stride) + (k >> halving), vl);
  const auto bytes =
      U8<W>::load(from.codes + (k * from.stride) + (line >> halving), from.stride, vl);
  return from.packed ? bit_and(shift_right(bytes, line % 2 * 4, vl), 15, vl) : bytes;
}

inline void prepare_integers(const StoredCodes& from, Format format, size_t line, size_t first,
                             size_t count, std::int8_t* to) {
  const StoredCodes a = from;
  with_nibble_table(format, [&](auto steps_of) {
    for_each_step(count, ByteRow::lanes(), [&](size_t done, size_t vl) {
      const auto codes = load_line<m2>(a, line, first + done, vl);
      MXKIT_DETAIL_CALL store(to + done, a.packed ? steps_of(codes, vl) : view<std::int8_t>(codes),
                              vl);
    });
  });
}

/// Writes `value / unit` as low + 256 * high, and marks it if that is no whole number.
inline void split_into_digits(const Prepared& a, size_t at, size_t count, float unit) {
  const float per_unit = 1 / unit;
  for_each_step(count, step_of<m4>(), [&](size_t first, size_t vl) {
    const auto values = fmul(F32<m4>::load(a.floats + at + first, vl), per_unit, vl);
    const auto whole = __riscv_vfncvt_x(values, vl);
    const auto misfits = __riscv_vmfne(__riscv_vfwcvt_f(whole, vl), values, vl);
    __riscv_vsm(a.misfits + ((at + first) / 8), misfits, vl);
    // The low byte is read as signed, so the high one carries its sign.
    const auto digits = bit_xor(add(whole, 128, vl), 128, vl);
    store(reinterpret_cast<std::int16_t*>(a.integers) + at + first, digits, vl);
  });
}

template <class P>
void prepare_codes(Rvv, P, const ProductRecipe& recipe, const StoredCodes& from,
                   const CodeTable& table, size_t line, Range ks, const Prepared& a, size_t at) {
  const size_t count = lesser(ks.end, from.k) - ks.begin;
  const size_t padded = ks.end - ks.begin;
  const Method method = recipe.method;
  if (may_sum_integers<P> && method.arithmetic == Arithmetic::integers) {
    prepare_integers(from, recipe.a_format, line, ks.begin, count, a.integers + at);
    return zero_bytes(Rvv{}, reinterpret_cast<uint8_t*>(a.integers + at + count), 1,
                      padded - count);
  }
  const StoredCodes codes = from;
  float* const floats = a.floats + at;
  for_each_step(count, step_of<m4>(), [&](size_t first, size_t vl) {
    const auto values = look_up(table.values, load_line<m4>(codes, line, ks.begin + first, vl), vl);
    store(floats + first, fmul(values, method.a_factor, vl), vl);
  });
  fill_floats(Rvv{}, floats + count, padded - count, -0.0F);
  if (may_sum_digits<P> && method.arithmetic == Arithmetic::digits)
    split_into_digits(a, at, padded, method.unit);
}

template <class In>
void prepare_values(Rvv, const ProductRecipe& recipe, const In* values, size_t count, float* to) {
  const float factor = recipe.method.a_factor;
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    store(to + first, fmul(load_values<m2>(values + first, 1, vl), factor, vl), vl);
  });
}

/// As 16 bits, a scale byte times 256 is twice the upper half of its float, but for 00 and FF.
MXKIT_DETAIL_INLINE auto e8m0_values(ByteRow::Type bytes, size_t vl) {
  const auto nans = equal(bytes, nan_scale, vl);
  const auto upper = max(mul_widening(bytes, uint8_t{128}, vl), 0x40, vl);
  const auto halves = merge(upper, 0x7FC0, nans, vl);
  return view<float>(mul_widening(add(halves, halves, vl), uint16_t{0x8000}, vl));
}

/// As `Fields` has them, and restored.
MXKIT_DETAIL_INLINE auto e4m3_values(ByteRow::Type bytes, size_t vl) {
  const auto nans = equal(add(bytes, bytes, vl), 0xFE, vl);
  const auto halves = mul_signed_by_unsigned(view<std::int8_t>(bytes), uint8_t{128}, vl);
  const auto words = view<uint32_t>(mul_signed_by_unsigned(halves, uint16_t{1 << 13}, vl));
  const auto values = fmul(view<float>(bit_and(words, 0x87F0'0000, vl)), 0x1p120F, vl);
  return __riscv_vfmerge(values, float_of(f32_nan), nans, vl);
}

inline void decode_scales(Rvv, const ProductRecipe& recipe, const ScaleGrid& grid, size_t columns,
                          float* values) {
  const auto decode_by = [&, grid](auto values_of) {
    for_each_slice(columns, [&](size_t first, size_t vl) {
      const uint8_t* from = grid.first + (first * grid.line_stride);
      float* to = values + first;
      for (size_t part = 0; part < grid.parts; ++part, from += grid.part_stride)
        store_rows(to, vl, values_of(load<ByteRow>(from, grid.line_stride, vl), vl));
    });
  };
  if (recipe.b_scaling == Scaling::nvfp4)
    return decode_by([](auto bytes, size_t vl) { return e4m3_values(bytes, vl); });
  decode_by([](auto bytes, size_t vl) { return e8m0_values(bytes, vl); });
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
