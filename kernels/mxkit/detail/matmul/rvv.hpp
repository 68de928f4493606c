/// RVV back end: preparing A, and writing D. rvv/dispatch.hpp picks the inner loop between them.
#pragma once

#include "mxkit/detail/matmul/rvv/dispatch.hpp"
#include "mxkit/detail/rvv/values.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

inline void prepare_floats(const StoredCodes& from, const float* table, float factor, Range lines,
                           size_t k, size_t count, float* to, size_t pitch) {
  for_each_code_vector<m4>(from, lines, k, count, pitch, [=](auto codes, size_t offset, size_t vl) {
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
    __riscv_vsm(a.notes + ((at + first) / 8), misfits, vl);
    // The low byte is read as signed, so the high one carries its sign.
    const auto digits = bit_xor(add(whole, 128, vl), 128, vl);
    store(reinterpret_cast<std::int16_t*>(a.integers) + at + first, digits, vl);
  });
}

template <class P>
void prepare_codes(Rvv, P, const MatmulRecipe& recipe, const StoredCodes& from, Range lines,
                   Range ks, const Prepared& a, size_t at) {
  const Method method = recipe.method;
  if (!may_sum_floats<P> || (may_sum_integers<P> && method.arithmetic == Arithmetic::integers)) {
    return prepare_padded_integers(from, recipe.a_format, lines, ks, a, at);
  }
  const size_t count = lesser(ks.end, from.k) - ks.begin;
  const size_t padding = ks.size() - count;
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
void prepare_values(Rvv, const MatmulRecipe& recipe, const In* values, size_t count, float* to) {
  const float factor = recipe.method.a_factor;
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    store(to + first, fmul(load_values<m2>(values + first, 1, vl), factor, vl), vl);
  });
}

template <class In>
void widen_span(Rvv, const In* values, size_t step, size_t count, float* to, size_t stride) {
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    store(to + (first * stride), stride, load_values<m2>(values + (first * step), step, vl), vl);
  });
}

template <class D>
uint32_t finish_sums(Rvv, const Epilogue<D>& given, const float* sums, Range rows, Range columns) {
  const Epilogue<D> epilogue = given;
  uint32_t amax = 0;
  for_each_slice<m2>(columns.size(), [&](size_t first, size_t vl) {
    const size_t column = columns.begin + first;
    const float* sum = sums + first;
    auto largest = U32<m2>::splat(0, vl);
    for (size_t row = rows.begin; row < rows.end; ++row, sum += panel_width) {
      const size_t at = (row * epilogue.stride) + column;
      auto result = fmul(F32<m2>::load(sum, vl), epilogue.sum_factor, vl);
      if (epilogue.c != nullptr) {
        result =
            fadd(result, fmul(load_values<m2>(epilogue.c + at, 1, vl), epilogue.c_factor, vl), vl);
      }
      if (epilogue.bias != nullptr)
        result = fadd(result, F32<m2>::load(epilogue.bias + column, vl), vl);
      largest = max(largest, magnitude_bits(result, vl), vl);
      if constexpr (is_fp8<D>) result = fmul(result, epilogue.scale_d, vl);
      store_results(epilogue.d + at, result, vl);
    }
    amax = greater(amax, largest_lane<uint32_t>(largest, vl));
  });
  return amax;
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
