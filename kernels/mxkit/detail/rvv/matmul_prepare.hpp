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

inline void prepare_integers(const StoredCodes from, Format format, Range lines, size_t k,
                             size_t count, std::int8_t* to, size_t pitch) {
  using Wide = Vec<std::int8_t, m4>;
  with_nibble_table(format, [&](auto steps_of) {
    for_each_step(count, Wide::lanes(), [&](size_t first, size_t vl) {
      std::int8_t* row = to + first;
      for (size_t line = lines.begin; line < lines.end; ++line, row += pitch) {
        const auto codes = load_line<m8>(from, line, k + first, vl);
        const auto look_up_quarters = [&]<size_t... Quarter>() {
          return __riscv_vcreate_v_i8m1_i8m4(
              steps_of(ByteRow::part<Quarter>(codes), ByteRow::lanes())...);
        };
        MXKIT_DETAIL_CALL store(
            row,
            from.packed ? look_up_quarters.template operator()<0, 1, 2, 3>() : Wide::view(codes),
            vl);
      }
    });
  });
}

/// Writes `value / unit` as low + 256 * high, and marks it if that is no whole number.
inline void split_into_digits(const Prepared& a, size_t at, size_t count, float unit) {
  const float per_unit = 1 / unit;
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    const auto values = fmul(F32<m2>::load(a.floats + at + first, vl), per_unit, vl);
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
                   const CodeTable& table, Range lines, Range ks, const Prepared& a, size_t at) {
  const size_t count = lesser(ks.end, from.k) - ks.begin;
  const size_t padding = ks.end - ks.begin - count;
  const Method method = recipe.method;
  if (may_sum_integers<P> && method.arithmetic == Arithmetic::integers) {
    prepare_integers(from, recipe.a_format, lines, ks.begin, count, a.integers + at, a.pitch);
    for (size_t line = lines.begin; padding != 0 && line < lines.end; ++line, at += a.pitch)
      zero_bytes(Rvv{}, reinterpret_cast<uint8_t*>(a.integers + at + count), 1, padding);
    return;
  }
  const StoredCodes codes = from;
  for (size_t line = lines.begin; line < lines.end; ++line, at += a.pitch) {
    float* const floats = a.floats + at;
    for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
      const auto values =
          look_up(table.values, load_line<m2>(codes, line, ks.begin + first, vl), vl);
      store(floats + first, fmul(values, method.a_factor, vl), vl);
    });
    fill_floats(Rvv{}, floats + count, padding, -0.0F);
    if (may_sum_digits<P> && method.arithmetic == Arithmetic::digits)
      split_into_digits(a, at, count + padding, method.unit);
  }
}

template <class In>
void prepare_values(Rvv, const ProductRecipe& recipe, const In* values, size_t count, float* to) {
  const float factor = recipe.method.a_factor;
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    store(to + first, fmul(load_values<m2>(values + first, 1, vl), factor, vl), vl);
  });
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
