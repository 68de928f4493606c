/// RVV back end: NVFP4 blocks down the columns of a band, or its tiles. Each lane owns one column,
/// so the input is read along its rows, and only the codes are transposed. rvv_span.hpp has the
/// blocks along rows.
#pragma once

#include "mxkit/detail/nvfp4/rvv_span.hpp"
#include "mxkit/detail/rvv/amax.hpp"

namespace mxkit::detail::rvv {

/// A band's codes, with those of an even row and of the next in each byte.
template <Round M>
struct RowPairs {
  /// Random bytes need some of the stack.
  static constexpr size_t widest = M == Round::stochastic ? 64 : 128;
  alignas(uint16_t) uint8_t bytes[nvfp4_block / 2][widest];
};

template <class Encoder, class In, Round M>
MXKIT_DETAIL_LOOP void encode_band(const Nvfp4Recipe<In, M>& recipe, const Band<In> band,
                                   const uint8_t* scales, const CodePlace& columnwise,
                                   RowPairs<M>& pairs) {
  using Random = RandomFor<M, RandomBlocks>;
  for_each_step(
      band.columns, lesser(step_of<m2>(), Random::most(columnwise)), [&](size_t first, size_t vl) {
        const Random random(recipe.seed, columnwise.at(first, 0), vl);
        const auto factors = look_up(recipe.reciprocals, U8<m2>::load(scales + first, vl), vl);
        const size_t stride = band.stride;
        const In* values = band.values + first;
        const auto scaled = [&](const In* row) {
          return fmul(load_values<m2>(row, 1, vl), factors, vl);
        };
        const auto encode = [&](size_t pair, auto even, auto odd) {
          const auto bytes = encode_pairs<Encoder, m2>(
              even, odd, [&] { return random.template pairs<m2>(2 * pair, vl); }, vl);
          store(pairs.bytes[pair] + first, bytes, vl);
        };
        // Every path meets the last pair, so the compiler sets `vxrm` before the outer loop.
        const size_t last = (band.rows - 1) / 2;
        for (size_t pair = 0; pair < last; ++pair, values += 2 * stride)
          MXKIT_DETAIL_CALL encode(pair, scaled(values), scaled(values + stride));
        MXKIT_DETAIL_CALL encode(
            last, scaled(values),
            band.rows % 2 == 0 ? scaled(values + stride) : F32<m2>::splat(0, vl));
      });
}

/// A strided store costs the same for a byte as for a word, so words go where they are aligned.
template <Round M>
void write_columnwise(const RowPairs<M>& pairs, size_t rows, size_t columns, const CodePlace& to) {
  uint8_t* const codes = to.codes;
  const size_t stride = to.stride;
  const size_t count = ceil_div(rows, 2);
  const bool aligned = (reinterpret_cast<std::uintptr_t>(codes) | stride) % 4 == 0;
  size_t byte = 0;
  for (; aligned && byte + 4 <= count; byte += 4) {
    for_each_column_step<m4>(columns, [&](auto width, size_t first, size_t vl) {
      const auto halves = [&](size_t at) {
        return side_by_side<uint8_t>(U8<width>::load(pairs.bytes[at] + first, vl),
                                     U8<width>::load(pairs.bytes[at + 1] + first, vl), vl);
      };
      store(reinterpret_cast<uint32_t*>(codes + (first * stride) + byte), stride / 4,
            side_by_side<uint16_t>(halves(byte), halves(byte + 2), vl), vl);
    });
  }
  for (; byte < count; ++byte)
    copy_bytes(Rvv{}, codes + byte, stride, pairs.bytes[byte], 1, columns);
}

/// Each two neighbouring bytes hold a 2 x 2 square of codes, which is transposed.
template <Round M>
void write_rowwise(RowPairs<M>& pairs, size_t rows, size_t columns, const CodePlace to) {
  if (columns % 2 != 0)
    zero_bytes(Rvv{}, pairs.bytes[0] + columns, RowPairs<M>::widest, ceil_div(rows, 2));
  for_each_column_step<m4>(ceil_div(columns, 2), [&](auto width, size_t first, size_t vl) {
    for (size_t row = 0; row < rows; row += 2) {
      const auto squares =
          view<uint16_t>(U8<width + 1>::load(pairs.bytes[row / 2] + (2 * first), 2 * vl));
      const auto left = narrow(squares, 0, vl);
      const auto right = narrow(squares, 8, vl);
      uint8_t* codes = to.codes + (row * to.stride) + first;
      store(codes, bit_or(bit_and(left, 0x0F, vl), shift_left(right, 4, vl), vl), vl);
      if (row + 1 == rows) break;
      store(codes + to.stride, bit_or(shift_right(left, 4, vl), bit_and(right, 0xF0, vl), vl), vl);
    }
  });
}

/// Writes a scale for each column, and a flag for each column or tile.
template <class In, Round M>
MXKIT_DETAIL_LOOP void scale_band(const Nvfp4Recipe<In, M>& recipe, const Band<In>& band,
                                  bool skip_nan, uint8_t* scales, uint8_t* flags) {
  In maxima[widest_nvfp4_strip];
  if (skip_nan) {
    measure_columns_but_nan<In>(band.values, band.stride, band.rows, band.columns, maxima);
  } else {
    measure_columns<In>(band.values, band.stride, band.rows, band.columns, maxima);
  }
  if (!recipe.tiles) return choose_scales(recipe, maxima, band.columns, scales, nullptr, flags);

  const size_t tiles = ceil_div(band.columns, nvfp4_block);
  if constexpr (sizeof(In) == 2) {
    measure_groups<nvfp4_block_log2, m8>(
        band.columns, tiles, &maxima->bits,
        [&](size_t first, size_t vl) { return load_halves<m8>(maxima + first, vl); });
  } else {
    for_each_step(band.columns, nvfp4_block, [&](size_t first, size_t columns) {
      maxima[first / nvfp4_block] = float_of(largest_magnitude<false>(maxima + first, columns));
    });
  }
  uint8_t of_tiles[(widest_nvfp4_strip / nvfp4_block) + spread_slack];
  choose_scales(recipe, maxima, tiles, of_tiles, nullptr, flags);
  for_each_step(band.columns, step_of<m2>(), [&](size_t first, size_t vl) {
    store(scales + first, spread<nvfp4_block_log2, m1>(of_tiles + (first / nvfp4_block)), vl);
  });
}

/// The codes of a band, in whichever outputs are wanted.
template <class In, Round M>
MXKIT_DETAIL_LOOP void write_band(const Nvfp4Recipe<In, M>& recipe, const Band<In>& band,
                                  bool flagged, const uint8_t* scales, const CodePlace& rowwise,
                                  const CodePlace& columnwise) {
  RowPairs<M> pairs;
  for_each_step(band.columns, RowPairs<M>::widest, [&](size_t first, size_t columns) {
    const CodePlace down = columnwise.at(first, 0);
    const Band<In> slice = band.slice({first, first + columns});
    if (flagged) {
      encode_band<GeneralNibbles<M>>(recipe, slice, scales + first, down, pairs);
    } else {
      encode_band<FastNibbles<In, M>>(recipe, slice, scales + first, down, pairs);
    }
    if (down.codes != nullptr) write_columnwise(pairs, band.rows, columns, down);
    if constexpr (M == Round::rint) {
      if (rowwise.codes != nullptr) write_rowwise(pairs, band.rows, columns, rowwise.at(0, first));
    }
  });
}

/// Under stochastic rounding the outputs have different codes, so the rows are encoded again.
template <class In, Round M>
MXKIT_DETAIL_LOOP void encode_rows(const Nvfp4Recipe<In, M>& recipe, const Band<In>& band,
                                   bool flagged, const uint8_t* scales, const CodePlace& rowwise) {
  float factors[(widest_nvfp4_strip / nvfp4_block) + spread_slack];
  for (size_t first = 0; first < band.columns; first += nvfp4_block)
    factors[first / nvfp4_block] = recipe.reciprocals[scales[first]];
  for (size_t row = 0; row < band.rows; ++row) {
    const In* values = band.values + (row * band.stride);
    if (flagged) {
      encode_span<false>(recipe, values, band.columns, factors, rowwise.at(row, 0));
    } else {
      encode_span<sizeof(In) == 2>(recipe, values, band.columns, factors, rowwise.at(row, 0));
    }
  }
}

template <class In, Round M>
void nvfp4_band(Rvv, const Nvfp4Recipe<In, M>& recipe, const Band<In>& band,
                const CodePlace& rowwise, const CodePlace& columnwise, uint8_t* scales) {
  uint8_t flags[widest_nvfp4_strip];
  scale_band(recipe, band, false, scales, flags);
  const int width_log2 = recipe.tiles ? nvfp4_block_log2 : 0;
  const auto run = [&](Range blocks, bool flagged) {
    const size_t first = blocks.begin << width_log2;
    const Band<In> slice = band.slice({first, blocks.end << width_log2});
    if (flagged) scale_band(recipe, slice, true, scales + first, flags + blocks.begin);
    const CodePlace along = rowwise.at(0, first);
    if constexpr (M == Round::stochastic) {
      if (along.codes != nullptr) encode_rows(recipe, slice, flagged, scales + first, along);
      if (columnwise.codes == nullptr) return;
    }
    write_band(recipe, slice, flagged, scales + first, along, columnwise.at(first, 0));
  };
  for_each_run(flags, ((band.columns - 1) >> width_log2) + 1, fewest_columns >> width_log2, run);
}

}  // namespace mxkit::detail::rvv
