/// RVV back end: MX quantisation.
///
/// Along a span, every block size is a whole number of 32-element groups, so the loops over
/// elements know only groups. Down the columns of a strip, each lane owns one block.
#pragma once

#include "mxkit/detail/mx/rvv_exponents.hpp"
#include "mxkit/detail/mx/rvv_scales.hpp"
#include "mxkit/detail/rvv/runs.hpp"

namespace mxkit::detail::rvv {

inline constexpr int group_log2 = 5;
inline constexpr size_t group_size = size_t{1} << group_log2;

/// Whether a maximum's exponent field alone decides the scale.
template <class Recipe>
inline constexpr bool by_exponents =
    std::is_same_v<typename Recipe::Input, Bf16> && Recipe::exponent == Exponent::as_it_is;

/// The type of the 16 bits that are kept of a maximum.
template <class In>
using HalfAmax = std::conditional_t<std::is_same_v<In, Fp16>, Fp16, Bf16>;

/// `measure_eighths` for so many groups.
template <class Recipe, class In>
MXKIT_DETAIL_INLINE void measure_row(const In* values, size_t count, size_t groups,
                                     uint16_t* maxima) {
  constexpr int W = sizeof(In) == 2 ? m8 : m4;
  constexpr uint32_t ignored = sizeof(In) == 4 ? ignored_amax_bits<Recipe> : 0;
  measure_eighths<W>(count, groups * (group_size / 8), maxima, [&](size_t first, size_t vl) {
    return load_halves<W, ignored>(values + first, vl);
  });
}

/// `choose_scales` for a span, from 16 bits of each maximum.
template <class Recipe, class In>
bool scale_span(const Recipe& recipe, const In* values, size_t count, uint8_t* scales,
                uint8_t* flags, SpanRoom& room) {
  auto* const maxima = static_cast<uint16_t*>(room.bytes);
  const size_t blocks = ceil_div(count, recipe.block_size);
  const size_t groups = recipe.block_size / group_size;
  if constexpr (by_exponents<Recipe>) {
    // Where one span has many blocks of zeros, the next is likely to.
    if (!room.has_met_zeros)
      room.has_met_zeros = !measure_exponents(values, count, blocks * groups, maxima);
  }
  if (!by_exponents<Recipe> || room.has_met_zeros) {
    measure_row<Recipe>(values, count, blocks * groups, maxima);
    fold_eighths<group_log2>(blocks * groups, maxima);
  }
  if (groups != 1) keep_largest_of_runs(maxima, groups, blocks, maxima);
  return choose_scales<Recipe, m4>(recipe, static_cast<const HalfAmax<In>*>(room.bytes), blocks,
                                   scales, flags);
}

/// Sticky bf16 settles every threshold that bf16 can hold, but not those of another `dst_type_max`,
/// nor those that move when the ratio is subnormal.
template <class Recipe>
inline constexpr bool may_need_all_bits =
    std::is_same_v<typename Recipe::Input, float> && Recipe::divides;

/// Whether ordinary blocks do.
template <class Recipe>
MXKIT_DETAIL_INLINE bool needs_all_bits(const Recipe& recipe) {
  return may_need_all_bits<Recipe> && recipe.reciprocal != 1 / largest_value<Recipe::format>;
}

/// `scale_span` from every bit.
template <class Recipe>
[[gnu::noinline]] bool scale_span_exactly(const Recipe& recipe, const float* values, size_t count,
                                          uint8_t* scales, uint8_t* flags, SpanRoom& room) {
  auto* const maxima = static_cast<float*>(room.bytes);
  size_t blocks = 0;
  for_each_step(count, recipe.block_size, [&](size_t first, size_t length) {
    maxima[blocks++] = float_of(largest_magnitude<false>(values + first, length));
  });
  return choose_scales<Recipe, m2>(recipe, maxima, blocks, scales, flags);
}

template <class Encoder, class Recipe>
MXKIT_DETAIL_LOOP void encode_span(const Recipe& recipe, const typename Recipe::Input* values,
                                   uint8_t* codes, size_t count, const uint8_t* scales,
                                   SpanRoom& room) {
  constexpr int W = Encoder::width;
  const size_t groups = recipe.block_size / group_size;
  auto* const keys = static_cast<uint8_t*>(room.bytes);
  for_each_step(ceil_div(count, recipe.block_size), step_of<m8>(), [&](size_t first, size_t vl) {
    const auto of_blocks = Encoder::keys(U8<m8>::load(scales + first, vl), vl);
    for (size_t group = 0; group < groups; ++group) {
      store(keys + (first * groups) + group, groups, of_blocks, vl);
    }
  });

  size_t done = 0;
  const auto read = [&](size_t vl) {
    return load_bits<W>(std::exchange(values, values + vl), 1, vl);
  };
  const auto work = [&](auto bits, size_t vl) {
    const auto of_lanes =
        spread<group_log2, W - 1>(keys + (std::exchange(done, done + vl) / group_size));
    return Encoder::encode(recipe, bits, of_lanes, vl);
  };
  const auto write = [&](auto bytes, size_t vl) {
    store_codes<Recipe::format>(std::exchange(codes, codes + Recipe::spec.bytes(vl)), bytes, vl);
  };
  if constexpr (sizeof *values == 2) {
    read_ahead(count, step_of<W>(), read, work, write);
  } else {
    // A second step of fp32 would not fit the registers.
    whole_steps_then_rest(count, step_of<W>(), [&](size_t, size_t vl) {
      MXKIT_DETAIL_CALL write(work(read(vl), vl), vl);
    });
  }
}

template <Vectorized Recipe, class In>
[[gnu::noinline]] void quantize_span(Rvv, const Recipe& recipe, const In* values, uint8_t* codes,
                                     size_t count, uint8_t* scales, SpanRoom& room) {
  uint8_t flags[longest_span<In> / group_size];
  const bool is_exact = needs_all_bits(recipe);
  bool is_ordinary = false;
  if constexpr (may_need_all_bits<Recipe>) {
    if (is_exact) is_ordinary = scale_span_exactly(recipe, values, count, scales, flags, room);
  }
  if (!is_exact) is_ordinary = scale_span(recipe, values, count, scales, flags, room);
  if (is_ordinary)
    return encode_span<FastEncoder<Recipe>, Recipe>(recipe, values, codes, count, scales, room);

  const size_t block = recipe.block_size;
  const auto run = [&](Range blocks, bool flagged) {
    const size_t first = blocks.begin * block;
    const size_t length = lesser(blocks.end * block, count) - first;
    uint8_t* own = scales + blocks.begin;
    if constexpr (may_need_all_bits<Recipe>) {
      if (flagged && !is_exact)
        scale_span_exactly(recipe, values + first, length, own, flags + blocks.begin, room);
    }
    uint8_t* const to = codes + Recipe::spec.bytes(first);
    if (!flagged) {
      encode_span<FastEncoder<Recipe>, Recipe>(recipe, values + first, to, length, own, room);
    } else if constexpr (uses_rvv_floats) {
      encode_span<GeneralEncoder<Recipe>, Recipe>(recipe, values + first, to, length, own, room);
    } else {
      quantize_span(scalar::Scalar{}, recipe, values + first, to, length, own, room);
    }
  };
  for_each_run(flags, ceil_div(count, block), ceil_div(shortest_run, block), run);
}

template <class Encoder, class Recipe>
MXKIT_DETAIL_LOOP void encode_strip(const Recipe& recipe, const Rows<Recipe>& given, size_t columns,
                                    const uint8_t* scales) {
  // Storing a byte could change `given`, for all that the compiler knows.
  const auto rows = given;
  for_each_column_step<Encoder::width>(columns, [&](auto width, size_t first, size_t vl) {
    const auto keys = Encoder::keys(U8<width>::load(scales + first, vl), vl);
    const auto* values = rows.values + first;
    uint8_t* codes = rows.codes + Recipe::spec.bytes(first);
    for (size_t left = rows.count; left != 0; --left) {
      const auto loaded = load_bits<width>(values, 1, vl);
      store_codes<Recipe::format>(codes, Encoder::encode(recipe, loaded, keys, vl), vl);
      values += rows.value_stride;
      codes += rows.code_stride;
    }
  });
}

/// Gives each run of `Width` items the largest among them.
template <size_t Width, class Bits>
void share_maxima(Bits* items, size_t count) {
  using Lanes = Vec<Bits, sizeof(Bits) == 2 ? m4 : m8>;
  const size_t step = lesser(Lanes::lanes(), Width);
  for_each_step(count, Width, [&](size_t first, size_t length) {
    Bits largest = 0;
    for_each_step(length, step, [&](size_t at, size_t vl) {
      largest = greater(largest, largest_lane<Bits>(Lanes::load(items + first + at, vl), vl));
    });
    for_each_step(length, step, [&](size_t at, size_t vl) {
      store(items + first + at, Lanes::splat(largest, vl), vl);
    });
  });
}

template <size_t Width, class Recipe>
bool scale_strip(const Recipe& recipe, const Rows<Recipe>& rows, size_t columns, uint8_t* scales,
                 uint8_t* flags) {
  using In = typename Recipe::Input;
  In maxima[widest_strip];
  measure_columns(rows.values, rows.value_stride, rows.count, columns, maxima);
  if constexpr (Width != 1) share_maxima<Width>(reinterpret_cast<BitsOf<In>*>(maxima), columns);
  return choose_scales<Recipe, m4>(recipe, maxima, columns, scales, flags);
}

template <Vectorized Recipe, size_t Width>
void quantize_strip(Rvv, const Recipe& recipe, const Rows<Recipe>& rows, size_t columns,
                    uint8_t* scales, Sharing<Width> sharing) {
  static_assert(fewest_columns % Width == 0);
  uint8_t flags[widest_strip];
  if (scale_strip<Width>(recipe, rows, columns, scales, flags))
    return encode_strip<FastEncoder<Recipe>, Recipe>(recipe, rows, columns, scales);
  for_each_run(flags, columns, fewest_columns, [&](Range run, bool flagged) {
    auto slice = rows;
    slice.values += run.begin;
    slice.codes += Recipe::spec.bytes(run.begin);
    const size_t count = run.size();
    if (!flagged) {
      encode_strip<FastEncoder<Recipe>, Recipe>(recipe, slice, count, scales + run.begin);
    } else if constexpr (uses_rvv_floats) {
      encode_strip<GeneralEncoder<Recipe>, Recipe>(recipe, slice, count, scales + run.begin);
    } else {
      quantize_strip(scalar::Scalar{}, recipe, slice, count, scales + run.begin, sharing);
    }
  });
}

}  // namespace mxkit::detail::rvv
