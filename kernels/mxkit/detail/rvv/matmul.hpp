/// RVV back end: the product of decoded operands. Lanes run along n, so each holds one whole sum.
#pragma once

#include <utility>

#include "mxkit/detail/matmul_plan.hpp"
#include "mxkit/detail/rvv/values.hpp"

namespace mxkit::detail::rvv {

/// Six rows of sums and two of B fill the register file. With block scales a row needs two sums.
inline constexpr size_t tile_rows = 6;
using TileRow = F32<m2>;
template <size_t>
using TileSum = TileRow::Type;

/// Keeps the compiler from moving an address's arithmetic in among the multiply-adds, where each
/// scalar instruction would make an in-order core wait for its vector unit.
MXKIT_DETAIL_INLINE void compute_here(const float*& address) { asm volatile("" : "+r"(address)); }

/// Walks along k through some rows of A and some columns of B.
template <size_t... Row>
class Products {
 public:
  Products(const Decoded& operands, size_t row, size_t column, size_t vl)
      : a_{(operands.a + ((row + Row) * operands.k))...},
        b_(operands.b + column),
        b_stride_(operands.n),
        vl_(vl) {}

  /// Adds the next `Steps` products to each row's sum. `Fresh` starts the sums instead: the sign
  /// of a zero, which is all that can differ from adding to +0, is lost in any later sum.
  template <size_t Steps, bool Fresh = false>
  MXKIT_DETAIL_INLINE void add(TileSum<Row>&... sums) {
    const float* rows_of_b[Steps];
#pragma clang loop unroll(full)
    for (const float*& address : rows_of_b) {
      address = b_;
      b_ += b_stride_;
      compute_here(b_);
    }
    (compute_here(a_[Row]), ...);
    auto next = TileRow::load(rows_of_b[0], vl_);
#pragma clang loop unroll(full)
    for (size_t k = 0; k < Steps; ++k) {
      const auto of_b = next;
      if (k + 1 < Steps) next = TileRow::load(rows_of_b[k + 1], vl_);
      ((sums =
            Fresh && k == 0 ? fmul(of_b, a_[Row][k], vl_) : fmul_add(sums, a_[Row][k], of_b, vl_)),
       ...);
    }
    ((a_[Row] += Steps), ...);
  }

  /// Calls `body` with a sum of +0 for each row.
  template <class Body>
  MXKIT_DETAIL_INLINE void with_zeros(Body body) const {
    [[clang::always_inline]] body((static_cast<void>(Row), TileRow::splat(0, vl_))...);
  }

 private:
  const float* a_[sizeof...(Row)];
  const float* b_;
  size_t b_stride_;
  size_t vl_;
};

/// Leaves the sums of `sizeof...(Row)` rows and `vl` columns in `tile`, `panel_width` apart.
template <size_t... Row>
[[gnu::noinline]] void sum_tile(std::index_sequence<Row...>, const Decoded& operands, size_t row,
                                size_t column, size_t vl, float* tile) {
  Products<Row...> products(operands, row, column, vl);
  products.with_zeros([&](TileSum<Row>... sums) {
    for (size_t left = operands.k; left != 0; left -= k_unit)
      products.template add<k_unit>(sums...);
    (store(tile + (Row * panel_width), sums, vl), ...);
  });
}

/// Likewise under block scales.
template <size_t... Row>
[[gnu::noinline]] void sum_scaled_tile(std::index_sequence<Row...>, const Decoded& operands,
                                       size_t row, size_t column, size_t vl, float* tile) {
  Products<Row...> products(operands, row, column, vl);
  const size_t block_size = operands.block_size;
  const size_t scale_stride = operands.m + operands.n;
  const float* a_scales = operands.scales + row;
  const float* b_scales = operands.scales + operands.m + column;
  products.with_zeros([&](TileSum<Row>... sums) {
    for (size_t left = operands.k; left != 0;) {
      size_t count = lesser(left, block_size);
      left -= count;
      products.with_zeros([&](TileSum<Row>... parts) {
        products.template add<k_unit, true>(parts...);
        for (; count != k_unit; count -= k_unit) products.template add<k_unit>(parts...);
        const auto of_b = TileRow::load(b_scales, vl);
        ((sums = fadd(sums, fmul(parts, fmul(of_b, a_scales[Row], vl), vl), vl)), ...);
      });
      a_scales += scale_stride;
      b_scales += scale_stride;
    }
    (store(tile + (Row * panel_width), sums, vl), ...);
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
    const auto take_tiles = [&]<size_t Height, bool Scaled>() {
      for (; row + Height <= rows.end; row += Height) {
        if constexpr (Scaled) {
          sum_scaled_tile(std::make_index_sequence<Height>(), operands, row, column, vl, tile);
        } else {
          sum_tile(std::make_index_sequence<Height>(), operands, row, column, vl, tile);
        }
        amax = greater(amax, finish_tile(epilogue, tile, {row, row + Height}, column, vl));
      }
    };
    const auto take_rows = [&]<size_t Tallest, bool Scaled>() {
      take_tiles.template operator()<Tallest, Scaled>();
      take_tiles.template operator()<2, Scaled>();
      take_tiles.template operator()<1, Scaled>();
    };
    if (operands.block_size == 0) return take_rows.template operator()<tile_rows, false>();
    take_rows.template operator()<tile_rows / 2, true>();
  });
  return amax;
}

}  // namespace mxkit::detail::rvv
