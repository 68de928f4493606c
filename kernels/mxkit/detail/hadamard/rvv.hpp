/// RVV back end: the Hadamard rotation. Each lane owns one column and each register one row, so
/// the butterflies are plain sums of registers.
#pragma once

#include "mxkit/detail/hadamard/scalar.hpp"
#include "mxkit/detail/rvv/groups.hpp"
#include "mxkit/detail/rvv/values.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// Sixteen rows of this width fill half of the registers.
inline constexpr int row_width = mf2;
using RowNumbers = std::make_index_sequence<nvfp4_block>;

/// Vectors cannot be an array's items, so rows are a pack. References keep an unoptimised build
/// from copying all of them to pick one.
template <size_t Index, class Row, class... Others>
MXKIT_DETAIL_INLINE Row row_at(const Row& first, const Others&... others) {
  const Row* const rows[] = {&first, &others...};
  return *rows[Index];
}

/// One output of the first stage. The rows' signs choose the instruction, so they cost nothing.
template <size_t Row, class Floats>
MXKIT_DETAIL_INLINE Floats signed_sum(Floats low, Floats high, size_t vl) {
  constexpr bool negates_low = ((hadamard_signs >> (Row & ~size_t{1})) & 1) != 0;
  constexpr bool negates_high = (((hadamard_signs >> (Row | 1)) ^ Row) & 1) != 0;
  if constexpr (negates_low && negates_high) return __riscv_vfnmacc(high, 1.0F, low, vl);
  if constexpr (negates_low) return fsub(high, low, vl);
  return negates_high ? fsub(low, high, vl) : fadd(low, high, vl);
}

template <size_t Half, size_t Row, class... Rows>
MXKIT_DETAIL_INLINE auto butterfly(size_t vl, const Rows&... rows) {
  const auto low = row_at<(Row & ~Half)>(rows...);
  const auto high = row_at<(Row | Half)>(rows...);
  if constexpr (Half == 1) return signed_sum<Row>(low, high, vl);
  return (Row & Half) == 0 ? fadd(low, high, vl) : fsub(low, high, vl);
}

/// The stages from `Half` up to `End`, and then `finish(rows...)`.
template <size_t Half, size_t End, size_t... Row, class Finish, class... Rows>
MXKIT_DETAIL_INLINE void butterflies(std::index_sequence<Row...> numbers, size_t vl, Finish finish,
                                     Rows... rows) {
  if constexpr (Half == End) {
    MXKIT_DETAIL_CALL finish(rows...);
  } else {
    butterflies<2 * Half, End>(numbers, vl, finish, butterfly<Half, Row>(vl, rows...)...);
  }
}

/// Each step is taken on all rows before the next. A core that issues in order then waits for no
/// result, and `vtype` changes once for each step.
template <size_t End, class In, size_t... Row, class Finish>
MXKIT_DETAIL_INLINE void rotate_columns(const In* top, size_t stride, size_t vl,
                                        std::index_sequence<Row...> numbers, Finish finish) {
  const auto transform = [&](auto... rows) { butterflies<1, End>(numbers, vl, finish, rows...); };
  const auto shift_again = [&](auto... rows) {
    MXKIT_DETAIL_CALL transform(view<float>(add_saturating(rows, rows, vl))...);
  };
  const auto widen = [&](auto... rows) {
    if constexpr (std::is_same_v<In, Bf16>) {
      MXKIT_DETAIL_CALL shift_again(mul_widening(rows, 0x8000, vl)...);
    } else {
      MXKIT_DETAIL_CALL transform(to_values<In>(rows, vl)...);
    }
  };
  MXKIT_DETAIL_CALL widen(load_bits<row_width>(top + (Row * stride), 1, vl)...);
}

template <class In>
MXKIT_DETAIL_LOOP void rotate_band(Rvv, const Band<In> band, Bf16* to) {
  for_each_step(band.columns, step_of<row_width>(), [&](size_t first, size_t vl) {
    const auto write = [&](auto... rows) {
      Bf16* row = to + first;
      (store(&std::exchange(row, row + widest_rotation)->bits, rows, vl), ...);
    };
    const auto round = [&](auto... rows) {
      MXKIT_DETAIL_CALL write(narrow_rounding<ties_even>(view<uint32_t>(rows), 16, vl)...);
    };
    rotate_columns<nvfp4_block>(
        band.values + first, band.stride, vl, RowNumbers(),
        [&](auto... rows) { MXKIT_DETAIL_CALL round(fmul(rows, hadamard_factor, vl)...); });
  });
}

/// The largest of `Count` rows from `First` on, as a tree. It skips NaN.
template <size_t First, size_t Count, class... Rows>
MXKIT_DETAIL_INLINE auto largest_row(size_t vl, const Rows&... rows) {
  if constexpr (Count == 1) {
    return row_at<First>(rows...);
  } else {
    return __riscv_vfmax(largest_row<First, Count / 2>(vl, rows...),
                         largest_row<First + (Count / 2), Count / 2>(vl, rows...), vl);
  }
}

/// The larger magnitude of u + v and u - v is |u| + |v|, which saves the last stage. Rounding keeps
/// order, so only the largest is rounded.
template <class In>
MXKIT_DETAIL_LOOP uint32_t rotated_amax(Rvv, const Band<In> band) {
  constexpr size_t half = nvfp4_block / 2;
  const size_t step = step_of<row_width>();
  auto largest = F32<row_width>::splat(0, step);
  for_each_step(band.columns, step, [&](size_t first, size_t vl) {
    const auto keep_largest = [&]<size_t... Row>(std::index_sequence<Row...>, auto... rows) {
      const auto own =
          largest_row<0, half>(vl, fadd(row_at<Row>(rows...), row_at<Row + half>(rows...), vl)...);
      largest = __riscv_vfmax_tu(largest, largest, own, vl);
    };
    rotate_columns<half>(band.values + first, band.stride, vl, RowNumbers(), [&](auto... rows) {
      MXKIT_DETAIL_CALL keep_largest(std::make_index_sequence<half>(), __riscv_vfabs(rows, vl)...);
    });
  });
  Bf16 rounded{};
  scalar::store_value(
      &rounded, float_of(largest_lane<uint32_t>(view<uint32_t>(largest), step)) * hadamard_factor);
  return bits_of(scalar::widen(rounded));
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
