/// RVV back end: both directions' codes from one load, which also share each value's fields.
#pragma once

#include "mxkit/detail/mx/rvv.hpp"
#include "mxkit/detail/mx_dual/scalar.hpp"

namespace mxkit::detail::rvv {

/// The scales of blocks along the rows. It returns whether the fast encoder serves them all.
template <class Recipe>
[[gnu::noinline]] bool scale_rows(const Recipe& recipe, const Rows<Recipe>& rows, size_t columns,
                                  uint8_t* scales) {
  constexpr size_t most_rows = 8;
  uint16_t maxima[((most_rows * widest_strip) + most_lanes) / 8];
  uint8_t flags[most_rows * widest_strip / group_size];
  const size_t blocks = ceil_div(columns, group_size);
  const size_t items = blocks * (group_size / 8);
  bool needs_halves = !by_exponents<Recipe>;
  for (size_t first = 0; first < rows.count; first += most_rows) {
    const size_t count = lesser(most_rows, rows.count - first);
    const auto* const top = rows.values + (first * rows.value_stride);
    if constexpr (by_exponents<Recipe>) {
      for (size_t row = 0; row < count && !needs_halves; ++row) {
        measure_fields(top + (row * rows.value_stride), columns, blocks,
                       reinterpret_cast<uint8_t*>(maxima) + (row * items));
      }
      needs_halves = needs_halves || fold_fields(count * blocks, maxima) != 0;
    }
    if (needs_halves) {
      for (size_t row = 0; row < count; ++row)
        measure_row<Recipe>(top + (row * rows.value_stride), columns, blocks,
                            maxima + (row * items));
      fold_eighths<group_log2>(count * blocks, maxima);
    }
    const auto* const found = reinterpret_cast<const HalfAmax<typename Recipe::Input>*>(maxima);
    if (!choose_scales<Recipe, m4>(recipe, found, count * blocks, scales + (first * blocks), flags))
      return false;
  }
  return true;
}

template <class Recipe>
MXKIT_DETAIL_LOOP void encode_patch(const Recipe& recipe, const Rows<Recipe>& given,
                                    uint8_t* columnwise, size_t columns,
                                    const PatchScales& scales) {
  using Encoder = FastEncoder<Recipe>;
  const auto rows = given;
  const size_t blocks = ceil_div(columns, group_size);
  uint8_t of_rows[widest_strip + spread_slack];
  for_each_step(rows.count * blocks, step_of<m8>(), [&](size_t first, size_t vl) {
    store(of_rows + first, Encoder::keys(U8<m8>::load(scales.of_rows + first, vl), vl), vl);
  });
  constexpr int widest = lesser(Encoder::width, m4);
  for_each_column_step<widest>(columns, [&](auto width, size_t first, size_t vl) {
    const auto down = Encoder::keys(U8<width>::load(scales.of_columns + first, vl), vl);
    const auto* values = rows.values + first;
    const uint8_t* keys = of_rows + (first / group_size);
    size_t place = Recipe::spec.bytes(first);
    for (size_t left = rows.count; left != 0; --left) {
      const auto loaded = load_bits<width>(values, 1, vl);
      const auto along = spread<group_log2, width - 1>(keys);
      const auto one = Encoder::encode(recipe, loaded, down, vl);
      const auto other = Encoder::encode(recipe, loaded, along, vl);
      store_codes<Recipe::format>(columnwise + place, one, vl);
      store_codes<Recipe::format>(rows.codes + place, other, vl);
      values += rows.value_stride;
      keys += blocks;
      place += rows.code_stride;
    }
  });
}

template <Vectorized Recipe>
bool quantize_patch(Rvv, const Recipe& recipe, const Rows<Recipe>& rows, uint8_t* columnwise,
                    size_t columns, PatchScales& scales) {
  uint8_t flags[widest_strip];
  const bool is_ordinary = !needs_all_bits(recipe) &&
                           scale_strip<1>(recipe, rows, columns, scales.of_columns, flags) &&
                           scale_rows(recipe, rows, columns, scales.of_rows);
  if (is_ordinary) encode_patch(recipe, rows, columnwise, columns, scales);
  return is_ordinary;
}

}  // namespace mxkit::detail::rvv
