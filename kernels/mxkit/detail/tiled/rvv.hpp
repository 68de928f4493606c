/// RVV back end: quantisation with float scales.
///
/// A step takes elements of one tile, so its divisor stays in scalar registers. Only very narrow
/// tiles share a step, and each lane then has a scale and a true division of its own.
#pragma once

#include "mxkit/detail/rvv/quotients.hpp"
#include "mxkit/detail/tiled/rvv_maxima.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

/// The largest fp32 value that the type holds as 0.
template <class Scale>
inline constexpr float largest_zero = std::is_same_v<Scale, Fp16>   ? 0x1p-25F
                                      : std::is_same_v<Scale, Bf16> ? 0x1p-134F
                                                                    : 0;

/// A mask of the lanes that `is_moderate` would refuse.
template <class Floats>
MXKIT_DETAIL_INLINE auto immoderate_lanes(Floats values, size_t vl) {
  constexpr uint32_t lowest = bits_of(lowest_moderate);
  return above(sub(view<uint32_t>(values), lowest, vl), bits_of(highest_moderate) - lowest, vl);
}

template <class In, class Scale>
void scale_tiles(Rvv, const In* maxima, size_t count, float largest, Scale* stored, float* scales) {
  const Divisor divisor = divisor_of(largest);
  for_each_step(count, step_of<m1>(), [&](size_t first, size_t vl) {
    const auto amax = load_values<m1>(maxima + first, 1, vl);
    auto ratios = quotients(amax, divisor, vl);
    if (any(immoderate_lanes(amax, vl), vl)) {
      // Adding 0 times the maximum turns an Inf into a NaN.
      ratios = fmul_add(fdiv(amax, largest, vl), 0.0F, amax, vl);
    }
    const auto vanishes = __riscv_vmfle(ratios, largest_zero<Scale>, vl);
    store_results(stored + first, __riscv_vfmerge(ratios, 1.0F, vanishes, vl), vl);
    store(scales + first, load_values<m1>(stored + first, 1, vl), vl);
  });
}

/// Each tile's `Divisor` for `encode_quotients`.
struct TileDivisors {
  float negated[most_tiles];
  float reciprocals[most_tiles];

  [[nodiscard]] Divisor of(size_t tile) const { return {negated[tile], reciprocals[tile]}; }
};

/// Returns whether all scales are moderate.
inline bool find_divisors(const float* scales, size_t count, float smallest, TileDivisors& to) {
  using Floats = Vec<float, m1>;
  bool are_moderate = true;
  for_each_step(count, Floats::lanes(), [&](size_t first, size_t vl) {
    const auto own = Floats::load(scales + first, vl);
    if (any(immoderate_lanes(own, vl), vl)) are_moderate = false;
    const auto negated = fmul(own, -smallest, vl);
    store(to.negated + first, negated, vl);
    store(to.reciprocals + first, fdiv_into(negated, -1.0F, vl), vl);
  });
  return are_moderate;
}

/// Calls `body(values, codes)` on each row.
template <class In, class Body>
MXKIT_DETAIL_INLINE void for_each_row(const TilePatch<In>& patch, Body body) {
  const In* values = patch.values;
  uint8_t* codes = patch.codes;
  size_t rows = patch.shape.rows;
  do {
    MXKIT_DETAIL_CALL body(values, codes);
    values += patch.shape.value_stride;
    codes += patch.shape.code_stride;
  } while (--rows != 0);
}

template <Format F, int W, class In>
MXKIT_DETAIL_INLINE void encode_step(const In* values, uint8_t* codes, Divisor divisor, size_t vl) {
  store(codes, encode_quotients<F, In>(load_bits<W>(values, 1, vl), divisor, vl), vl);
}

/// For tiles that one step of width `W` holds. The codes under moderate scales are right.
template <Format F, int W, class In>
MXKIT_DETAIL_LOOP void encode_short_tiles(const TilePatch<In> patch, const TileDivisors& divisors) {
  const size_t width = patch.tile_columns;
  for_each_row(patch, [&](const In* values, uint8_t* codes) {
    size_t tile = 0;
    size_t left = patch.shape.columns;
    for (; left > width; left -= width, values += width, codes += width)
      encode_step<F, W>(values, codes, divisors.of(tile++), width);
    encode_step<F, W>(values, codes, divisors.of(tile), left);
  });
}

/// The same for tiles of several steps.
template <Format F, class In>
MXKIT_DETAIL_LOOP void encode_long_tiles(const TilePatch<In> patch, const TileDivisors& divisors) {
  const size_t step = step_of<m4>();
  for_each_row(patch, [&](const In* values, uint8_t* codes) {
    size_t tile = 0;
    size_t columns = patch.shape.columns;
    do {
      const Divisor divisor = divisors.of(tile++);
      size_t left = lesser(patch.tile_columns, columns);
      columns -= left;
      for (; left > step; left -= step, values += step, codes += step)
        encode_step<F, m4>(values, codes, divisor, step);
      encode_step<F, m4>(values, codes, divisor, left);
      values += left;
      codes += left;
    } while (columns != 0);
  });
}

/// For any values under any scales. Each lane owns a column of the patch.
template <Format F, class In>
MXKIT_DETAIL_LOOP void encode_by_dividing(const TilePatch<In> patch, const float* scales) {
  const bool is_one_tile = patch.shape.columns <= patch.tile_columns;
  for_each_step(patch.shape.columns, step_of<m2>(), [&](size_t first, size_t vl) {
    auto offsets = U16<m2>::splat(0, vl);
    if (!is_one_tile) {
      const auto columns = add(U16<m2>::iota(vl), static_cast<uint16_t>(first), vl);
      const auto tiles = __riscv_vdivu(columns, static_cast<uint16_t>(patch.tile_columns), vl);
      offsets = mul(tiles, sizeof(float), vl);
    }
    const auto divisors = __riscv_vluxei16(scales, offsets, vl);
    for_each_row(patch, [&](const In* values, uint8_t* codes) {
      const auto scaled = fdiv(load_values<m2>(values + first, 1, vl), divisors, vl);
      store(codes + first, cast<F>(scaled, vl), vl);
    });
  });
}

template <Format F, class In>
void encode_tiles(Rvv, const TilePatch<In>& patch, size_t count, const float* scales) {
  if (patch.tile_columns < narrowest_own_tile) return encode_by_dividing<F>(patch, scales);
  TileDivisors divisors;
  const bool are_moderate = find_divisors(scales, count, smallest_value<F>, divisors);
  if (patch.tile_columns > step_of<m4>()) {
    encode_long_tiles<F>(patch, divisors);
  } else {
    with_width_for(patch.tile_columns,
                   [&](auto lmul) { encode_short_tiles<F, lmul>(patch, divisors); });
  }
  for (size_t tile = 0; !are_moderate && tile < count; ++tile) {
    if (!is_moderate(scales[tile]))
      encode_by_dividing<F>(patch.tiles({tile, tile + 1}), scales + tile);
  }
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
