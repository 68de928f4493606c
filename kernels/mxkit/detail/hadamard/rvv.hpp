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

/// Vectors cannot be an array's items, so rows are a pack.
template <size_t Index, class First, class... Others>
MXKIT_DETAIL_INLINE auto row_at(First first, Others... others) {
  if constexpr (Index == 0) {
    return first;
  } else {
    return row_at<Index - 1>(others...);
  }
}

/// The stages from `Half` up to `End`, and then `finish(rows...)`.
template <size_t Half, size_t End, size_t... Row, class Finish, class... Rows>
MXKIT_DETAIL_INLINE void butterflies(std::index_sequence<Row...> numbers, size_t vl, Finish finish,
                                     Rows... rows) {
  if constexpr (Half == End) {
    MXKIT_DETAIL_CALL finish(rows...);
  } else {
    butterflies<2 * Half, End>(
        numbers, vl, finish,
        ((Row & Half) == 0 ? fadd(rows, row_at < Row ^ Half > (rows...), vl)
                           : fsub(row_at < Row ^ Half > (rows...), rows, vl))...);
  }
}

template <size_t Row, class In>
MXKIT_DETAIL_INLINE auto signed_row(const In* top, size_t stride, size_t vl) {
  const auto values = load_values<row_width>(top + (Row * stride), 1, vl);
  return ((hadamard_signs >> Row) & 1) != 0 ? __riscv_vfneg(values, vl) : values;
}

template <size_t End, class In, size_t... Row, class Finish>
MXKIT_DETAIL_INLINE void rotate_columns(const In* top, size_t stride, size_t vl,
                                        std::index_sequence<Row...> numbers, Finish finish) {
  butterflies<1, End>(numbers, vl, finish, signed_row<Row>(top, stride, vl)...);
}

template <class In>
MXKIT_DETAIL_LOOP void rotate_band(Rvv, const Band<In> band, Bf16* to) {
  for_each_step(band.columns, step_of<row_width>(), [&](size_t first, size_t vl) {
    Bf16* row = to + first;
    rotate_columns<nvfp4_block>(band.values + first, band.stride, vl, RowNumbers(),
                                [&](auto... rows) {
                                  (store_results(std::exchange(row, row + band.columns),
                                                 fmul(rows, hadamard_factor, vl), vl),
                                   ...);
                                });
  });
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
      ((largest = __riscv_vfmax_tu(largest, largest,
                                   fadd(__riscv_vfabs(row_at<Row>(rows...), vl),
                                        __riscv_vfabs(row_at<Row + half>(rows...), vl), vl),
                                   vl)),
       ...);
    };
    rotate_columns<half>(band.values + first, band.stride, vl, RowNumbers(), [&](auto... rows) {
      MXKIT_DETAIL_CALL keep_largest(std::make_index_sequence<half>(), rows...);
    });
  });
  Bf16 rounded{};
  scalar::store_value(
      &rounded, float_of(largest_lane<uint32_t>(view<uint32_t>(largest), step)) * hadamard_factor);
  return bits_of(scalar::widen(rounded));
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
