/// RVV back end: the product of decoded operands. Lanes run along n, so each holds one whole sum.
#pragma once

#include <utility>

#include "mxkit/detail/matmul_plan.hpp"
#include "mxkit/detail/rvv/values.hpp"

namespace mxkit::detail::rvv {

/// Six rows of sums and two of B fill the register file.
inline constexpr size_t tile_rows = 6;
using TileRow = F32<m2>;
template <size_t>
using TileSum = TileRow::Type;

/// Keeps the compiler from moving an address's arithmetic in among the multiply-adds, where each
/// scalar instruction would make an in-order core wait for its vector unit.
MXKIT_DETAIL_INLINE void compute_here(const float*& address) { asm volatile("" : "+r"(address)); }

/// Adds the products of `count` steps of k to one sum a row.
template <size_t... Row>
MXKIT_DETAIL_INLINE void add_products(const float* a, size_t a_stride, const float* b,
                                      size_t b_stride, size_t count, size_t vl,
                                      TileSum<Row>&... sums) {
  const float* rows[] = {(a + (Row * a_stride))...};
  const auto step = [&](size_t k, TileRow::Type of_b) {
    ((sums = fmul_add(sums, rows[Row][k], of_b, vl)), ...);
  };
  constexpr size_t unroll = 8;
  for (; count >= unroll; count -= unroll) {
    const float* of_b[unroll];
#pragma clang loop unroll(full)
    for (const float*& address : of_b) {
      address = b;
      b += b_stride;
      compute_here(b);
    }
    (compute_here(rows[Row]), ...);
    auto current = TileRow::load(of_b[0], vl);
#pragma clang loop unroll(full)
    for (size_t k = 0; k + 1 < unroll; ++k) {
      const auto next = TileRow::load(of_b[k + 1], vl);
      step(k, current);
      current = next;
    }
    step(unroll - 1, current);
    ((rows[Row] += unroll), ...);
  }
  for (size_t k = 0; k < count; ++k) step(k, TileRow::load(b + (k * b_stride), vl));
}

/// Leaves the sums of `sizeof...(Row)` rows and `vl` columns in `tile`, `panel_width` apart.
template <size_t... Row>
[[gnu::noinline]] void sum_tile(std::index_sequence<Row...>, const Decoded operands, size_t row,
                                size_t column, size_t vl, float* tile) {
  const float* a = operands.a + (row * operands.k);
  const float* b = operands.b + column;
  const auto with_zeros = [&](auto body) {
    body((static_cast<void>(Row), TileRow::splat(0, vl))...);
  };
  if (operands.block_size == 0) {
    return with_zeros([&](TileSum<Row>... sums) {
      add_products<Row...>(a, operands.k, b, operands.n, operands.k, vl, sums...);
      (store(tile + (Row * panel_width), sums, vl), ...);
    });
  }
  (store(tile + (Row * panel_width), TileRow::splat(0, vl), vl), ...);
  const float* a_scales = operands.a_scales + (row * operands.blocks);
  const float* b_scales = operands.b_scales + column;
  for_each_step(operands.k, operands.block_size, [&](size_t first, size_t count) {
    with_zeros([&](TileSum<Row>... parts) {
      add_products<Row...>(a + first, operands.k, b + (first * operands.n), operands.n, count, vl,
                           parts...);
      const auto of_b = TileRow::load(b_scales, vl);
      ((parts = fmul(parts, fmul(of_b, a_scales[Row * operands.blocks], vl), vl)), ...);
      (store(tile + (Row * panel_width),
             fadd(TileRow::load(tile + (Row * panel_width), vl), parts, vl), vl),
       ...);
    });
    ++a_scales;
    b_scales += operands.n;
  });
}

/// Turns a tile of sums into D, and returns the bits of its largest magnitude.
template <class D>
uint32_t finish_tile(const Epilogue<D> epilogue, const float* tile, Range rows, size_t column,
                     size_t vl) {
  auto largest = U32<m2>::splat(0, vl);
  for (size_t row = rows.begin; row < rows.end; ++row, tile += panel_width) {
    const size_t at = (row * epilogue.stride) + column;
    auto result = fmul(TileRow::load(tile, vl), epilogue.sum_factor, vl);
    if (epilogue.c != nullptr) {
      result =
          fadd(result, fmul(load_values<m2>(epilogue.c + at, 1, vl), epilogue.c_factor, vl), vl);
    }
    if (epilogue.bias != nullptr)
      result = fadd(result, TileRow::load(epilogue.bias + column, vl), vl);
    largest = max(largest, magnitude_bits(result, vl), vl);
    if constexpr (is_fp8<D>) result = fmul(result, epilogue.scale_d, vl);
    store_values(epilogue.d + at, result, vl);
  }
  return largest_lane<uint32_t>(largest, vl);
}

/// Writes those rows and columns of D, and returns the bits of their largest magnitude.
template <class D>
uint32_t multiply_panel(Rvv, const Decoded& operands, const Epilogue<D>& epilogue, Range rows,
                        Range columns) {
  float tile[tile_rows * panel_width];
  uint32_t amax = 0;
  for_each_step(columns.end - columns.begin, TileRow::lanes(), [&](size_t first, size_t vl) {
    const size_t column = columns.begin + first;
    size_t row = rows.begin;
    const auto take_tiles = [&]<size_t Height>(std::integral_constant<size_t, Height>) {
      for (; row + Height <= rows.end; row += Height) {
        sum_tile(std::make_index_sequence<Height>(), operands, row, column, vl, tile);
        amax = greater(amax, finish_tile(epilogue, tile, {row, row + Height}, column, vl));
      }
    };
    take_tiles(std::integral_constant<size_t, tile_rows>());
    take_tiles(std::integral_constant<size_t, 2>());
    take_tiles(std::integral_constant<size_t, 1>());
  });
  return amax;
}

}  // namespace mxkit::detail::rvv
