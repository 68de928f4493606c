/// RVV back end: preparing A for the inner loops.
#pragma once

#include "mxkit/detail/rvv/matmul.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// Calls `use(codes, offset, vl)` on pieces of the lines from an even `k` on, with a code to a
/// lane. `offset` is where the piece goes in rows that are `pitch` apart.
template <int W, class Use>
MXKIT_DETAIL_INLINE void for_each_run(const StoredCodes from, Range lines, size_t k, size_t count,
                                      size_t pitch, Use use) {
  const int halving = from.packed ? 1 : 0;
  for_each_step(count, step_of<W>(), [&](size_t first, size_t vl) {
    const auto down_lines = [&](auto load_line) {
      for (size_t line = lines.begin, offset = first; line < lines.end; ++line, offset += pitch)
        MXKIT_DETAIL_CALL use(load_line(line), offset, vl);
    };
    const uint8_t* row = from.codes + ((k + first) >> halving);
    if (from.nontail) {
      const uint8_t* column = from.codes + ((k + first) * from.stride);
      MXKIT_DETAIL_CALL down_lines([&](size_t line) {
        const auto bytes = U8<W>::load(column + (line >> halving), from.stride, vl);
        return from.packed ? bit_and(shift_right(bytes, line % 2 * 4, vl), 15, vl) : bytes;
      });
    } else {
      MXKIT_DETAIL_CALL down_lines(
          [&](size_t line) { return load_codes<W>(from.packed, row + (line * from.stride), vl); });
    }
  });
}

inline void prepare_integers(const StoredCodes& from, Format format, Range lines, size_t k,
                             size_t count, std::int8_t* to, size_t pitch) {
  const bool packed = from.packed;
  with_nibble_table(format, [&](auto steps_of) {
    for_each_run<m8>(from, lines, k, count, pitch, [&](auto codes, size_t offset, size_t vl) {
      if (!packed) return store(to + offset, view<std::int8_t>(codes), vl);
      const auto look_up_quarters = [&]<size_t... Quarter>() {
        return __riscv_vcreate_v_i8m1_i8m4(
            steps_of(ByteRow::part<Quarter>(codes), ByteRow::lanes())...);
      };
      MXKIT_DETAIL_CALL store(to + offset, look_up_quarters.template operator()<0, 1, 2, 3>(), vl);
    });
  });
}

inline void prepare_floats(const StoredCodes& from, const float* table, float factor, Range lines,
                           size_t k, size_t count, float* to, size_t pitch) {
  for_each_run<m4>(from, lines, k, count, pitch, [=](auto codes, size_t offset, size_t vl) {
    const auto values = look_up(table, codes, vl);
    if (factor == 1) return store(to + offset, values, vl);
    store(to + offset, fmul(values, factor, vl), vl);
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
void prepare_codes(Rvv, P, const ProductRecipe& recipe, const StoredCodes& from, Range lines,
                   Range ks, const Prepared& a, size_t at) {
  const size_t count = lesser(ks.end, from.k) - ks.begin;
  const size_t padding = ks.end - ks.begin - count;
  const Method method = recipe.method;
  if (!may_sum_floats<P> || (may_sum_integers<P> && method.arithmetic == Arithmetic::integers)) {
    prepare_integers(from, recipe.a_format, lines, ks.begin, count, a.integers + at, a.pitch);
    for (size_t line = lines.begin; padding != 0 && line < lines.end; ++line, at += a.pitch)
      zero_bytes(Rvv{}, reinterpret_cast<uint8_t*>(a.integers + at + count), 1, padding);
    return;
  }
  prepare_floats(from, table_of<P::a>(recipe.a_format).values, method.a_factor, lines, ks.begin,
                 count, a.floats + at, a.pitch);
  const bool of_digits = may_sum_digits<P> && method.arithmetic == Arithmetic::digits;
  if (padding == 0 && !of_digits) return;
  for (size_t line = lines.begin; line < lines.end; ++line, at += a.pitch) {
    fill_floats(Rvv{}, a.floats + at + count, padding, -0.0F);
    if (of_digits) split_into_digits(a, at, count + padding, method.unit);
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
