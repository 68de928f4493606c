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

template <class In, class Scale>
void scale_tiles(Rvv, const In* maxima, size_t count, float largest, Scale* stored, float* scales) {
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    const auto amax = load_values<m2>(maxima + first, 1, vl);
    // Adding 0 times the maximum turns an Inf into a NaN.
    const auto ratios = fmul_add(fdiv(amax, largest, vl), 0.0F, amax, vl);
    const auto vanishes = __riscv_vmfle(ratios, largest_zero<Scale>, vl);
    store_results(stored + first, __riscv_vfmerge(ratios, 1.0F, vanishes, vl), vl);
    store(scales + first, load_values<m2>(stored + first, 1, vl), vl);
  });
}

/// Writes the two halves of each scale's `Divisor`, and returns whether all scales are moderate.
inline bool find_divisors(const float* scales, size_t count, float smallest, float* steps,
                          float* reciprocals) {
  constexpr uint32_t lowest = bits_of(lowest_moderate);
  bool are_moderate = true;
  for_each_step(count, step_of<m2>(), [&](size_t first, size_t vl) {
    const auto own = F32<m2>::load(scales + first, vl);
    const auto past_lowest = sub(view<uint32_t>(own), lowest, vl);
    are_moderate &= !any(above(past_lowest, bits_of(highest_moderate) - lowest, vl), vl);
    const auto divisors = fmul(own, smallest, vl);
    store(steps + first, divisors, vl);
    store(reciprocals + first, fdiv_into(divisors, 1.0F, vl), vl);
  });
  return are_moderate;
}

/// The codes are right in each tile whose scale is moderate.
template <Format F, int W, class In>
MXKIT_DETAIL_LOOP void encode_by_correcting(const Patch<In> patch, const float* steps,
                                            const float* reciprocals) {
  const size_t step = step_of<W>();
  const In* values = patch.values;
  uint8_t* codes = patch.codes;
  size_t rows = patch.shape.rows;
  do {
    size_t tile = 0;
    size_t column = 0;
    do {
      const Divisor divisor{steps[tile], reciprocals[tile]};
      const size_t end = lesser(column + patch.tile_columns, patch.shape.columns);
      do {
        const size_t vl = lesser(step, end - column);
        const auto bits = load_bits<W>(values + column, 1, vl);
        store(codes + column, encode_quotients<F, In>(bits, divisor, vl), vl);
        column += vl;
      } while (column != end);
      ++tile;
    } while (column != patch.shape.columns);
    values += patch.shape.value_stride;
    codes += patch.shape.code_stride;
  } while (--rows != 0);
}

/// For any values under any scales. Each lane owns a column of the patch.
template <Format F, class In>
MXKIT_DETAIL_LOOP void encode_by_dividing(const Patch<In> patch, const float* scales) {
  const bool is_one_tile = patch.shape.columns <= patch.tile_columns;
  for_each_step(patch.shape.columns, step_of<m2>(), [&](size_t first, size_t vl) {
    auto offsets = U16<m2>::splat(0, vl);
    if (!is_one_tile) {
      const auto columns = add(U16<m2>::iota(vl), static_cast<uint16_t>(first), vl);
      const auto tiles = __riscv_vdivu(columns, static_cast<uint16_t>(patch.tile_columns), vl);
      offsets = mul(tiles, sizeof(float), vl);
    }
    const auto divisors = __riscv_vluxei16(scales, offsets, vl);
    const In* values = patch.values + first;
    uint8_t* codes = patch.codes + first;
    size_t rows = patch.shape.rows;
    do {
      store(codes, cast<F>(fdiv(load_values<m2>(values, 1, vl), divisors, vl), vl), vl);
      values += patch.shape.value_stride;
      codes += patch.shape.code_stride;
    } while (--rows != 0);
  });
}

template <Format F, class In>
void encode_tiles(Rvv, const Patch<In>& patch, size_t count, const float* scales) {
  if (patch.tile_columns < narrowest_own_tile) return encode_by_dividing<F>(patch, scales);
  float steps[most_tiles];
  float reciprocals[most_tiles];
  const bool are_moderate = find_divisors(scales, count, smallest_value<F>, steps, reciprocals);
  with_width_for(patch.tile_columns,
                 [&](auto lmul) { encode_by_correcting<F, lmul>(patch, steps, reciprocals); });
  for (size_t tile = 0; !are_moderate && tile < count; ++tile) {
    if (!is_moderate(scales[tile]))
      encode_by_dividing<F>(patch.tiles({tile, tile + 1}), scales + tile);
  }
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
