/// RVV back end: the largest magnitudes of many blocks at once. A reduction for each block would
/// leave most of a vector unit idle.
#pragma once

#include "mxkit/detail/rvv/bytes.hpp"
#include "mxkit/detail/rvv/groups.hpp"
#include "mxkit/detail/rvv/values.hpp"

namespace mxkit::detail::rvv {

/// The largest of each `1 << Folds` neighbouring lanes of `T`, `vl` of them.
///
/// A fold views two neighbours as one lane, narrows it twice to separate them, and keeps the
/// larger. That halves the lanes and the LMUL.
template <class T, int Folds, class Lanes>
MXKIT_DETAIL_INLINE auto fold(Lanes lanes, size_t vl) {
  if constexpr (Folds == 0) {
    return lanes;
  } else {
    using Pair = std::conditional_t<sizeof(T) == 1, uint16_t, uint32_t>;
    const auto pairs = view<Pair>(fold<T, Folds - 1>(lanes, 2 * vl));
    return max(narrow(pairs, 0, vl), narrow(pairs, 8 * sizeof(T), vl), vl);
  }
}

/// One fold of sign-and-magnitude lanes. The result is twice the magnitude, with a lowest bit that
/// means nothing: shifting the signs out costs half of what masking them would.
template <class Halves>
MXKIT_DETAIL_INLINE auto fold_doubling(Halves halves, size_t vl) {
  const auto words = view<uint32_t>(halves);
  const auto even = narrow(words, 0, vl);
  return max(add(even, even, vl), narrow(words, 15, vl), vl);
}

/// The first three folds of `measure_groups`, which leave `items` items. It may write those of one
/// more step.
template <int W, class HalvesAt>
MXKIT_DETAIL_INLINE void measure_eighths(size_t count, size_t items, uint16_t* maxima,
                                         HalvesAt halves_at) {
  const size_t step = step_of<W>();
  whole_steps_then_rest(count, step, [&](size_t first, size_t vl) {
    auto halves = halves_at(first, vl);
    if (vl != step) halves = zero_from<uint16_t>(halves, vl, step);
    store(maxima + (first / 8), fold<uint16_t, 2>(fold_doubling(halves, step / 2), step / 8),
          step / 8);
  });
  const size_t measured = ceil_div(count, 8);
  zero_bytes(Rvv{}, reinterpret_cast<uint8_t*>(maxima + measured), 1,
             sizeof(uint16_t) * (items - measured));
}

/// Its remaining folds.
template <int GroupLog2>
MXKIT_DETAIL_INLINE void fold_eighths(size_t groups, uint16_t* maxima) {
  constexpr int folds = GroupLog2 - 3;
  for_each_step(groups, step_of<m8>() >> folds, [&](size_t first, size_t vl) {
    const auto eighths = U16<m8>::load(maxima + (first << folds), vl << folds);
    store(maxima + first, shift_right(fold<uint16_t, folds>(eighths, vl), 1, vl), vl);
  });
}

/// Leaves the largest 16-bit magnitude of each of `groups` groups of `1 << GroupLog2` elements at
/// the start of `maxima`, which has an item for every 8 of those. `halves_at(first, vl)` gives the
/// elements, and those from `count` on are 0. For a group of 32:
///
///   elements   x0 x1 x2 x3 x4 x5 x6 x7  x8 ... x15  x16 ... x23  x24 ... x31 | the next group ...
///   fold 1      m01   m23   m45   m67     (doubled, which shifts out the sign)
///   fold 2         m03         m47
///   fold 3              m0-7              m8-15        m16-23       m24-31   | stored to `maxima`
///   fold 4                       m0-15                       m16-31          | on full vectors
///   fold 5                                    m0-31                          | halved again
template <int GroupLog2, int W, class HalvesAt>
MXKIT_DETAIL_INLINE void measure_groups(size_t count, size_t groups, uint16_t* maxima,
                                        HalvesAt halves_at) {
  measure_eighths<W>(count, groups << (GroupLog2 - 3), maxima, halves_at);
  fold_eighths<GroupLog2>(groups, maxima);
}

/// Writes the largest of each `run` neighbouring items, `count` of them. `to` may be `items`.
template <class Bits>
void keep_largest_of_runs(const Bits* items, size_t run, size_t count, Bits* to) {
  using Lanes = Vec<Bits, m1>;
  for_each_step(count, Lanes::lanes(), [&](size_t first, size_t vl) {
    auto largest = Lanes::splat(0, vl);
    for (size_t item = 0; item < run; ++item)
      largest = max(largest, load<Lanes>(items + (first * run) + item, run, vl), vl);
    store(to + first, largest, vl);
  });
}

/// Calls `body(width, first, vl)` over `columns` lanes. An instruction costs what its LMUL does
/// however few lanes are on, so the last few columns take narrow vectors.
template <int Wide, class Body>
MXKIT_DETAIL_INLINE void for_each_column_step(size_t columns, Body body) {
  size_t first = 0;
  if constexpr (Wide > m2) {
    for (const size_t step = step_of<Wide>(); first + (step / 2) < columns; first += step) {
      body(std::integral_constant<int, Wide>(), first, lesser(step, columns - first));
    }
  }
  for (const size_t step = step_of<m2>(); first < columns; first += step) {
    body(std::integral_constant<int, m2>(), first, lesser(step, columns - first));
  }
}

/// The largest magnitude of each column of `rows` rows, where a NaN is the largest. The unsigned
/// maximum finds it among the negative values and the signed one among the positive, which is
/// cheaper than masking every sign.
template <class In>
void measure_columns(const In* top, size_t stride, size_t rows, size_t columns, In* maxima) {
  using Bits = BitsOf<In>;
  using Signed = std::make_signed_t<Bits>;
  for_each_column_step<sizeof(In) == 2 ? m8 : m4>(
      columns, [&](auto width, size_t first, size_t vl) {
        const In* values = top + first;
        auto negative = load_bits<width>(values, 1, vl);
        auto positive = view<Signed>(negative);
#pragma GCC unroll 2
        for (size_t row = 1; row < rows; ++row) {
          values += stride;
          const auto bits = load_bits<width>(values, 1, vl);
          negative = max(negative, bits, vl);
          positive = max_signed(positive, view<Signed>(bits), vl);
        }
        const auto magnitudes = view<Signed>(bit_and(negative, magnitude_mask<In>, vl));
        store(reinterpret_cast<Bits*>(maxima + first),
              view<Bits>(max_signed(magnitudes, positive, vl)), vl);
      });
}

/// The largest magnitude of each column, skipping NaN.
template <class In>
void measure_columns_but_nan(const In* top, size_t stride, size_t rows, size_t columns,
                             In* maxima) {
  constexpr BitsOf<In> offset = nan_wrapping_offset<In>;
  for_each_step(columns, step_of<m2>(), [&](size_t first, size_t vl) {
    auto largest = BitsVec<In, m2>::splat(offset, vl);
    for (size_t row = 0; row < rows; ++row) {
      const auto bits = load_bits<m2>(top + (row * stride) + first, 1, vl);
      largest = max(largest, add(bit_and(bits, magnitude_mask<In>, vl), offset, vl), vl);
    }
    store(reinterpret_cast<BitsOf<In>*>(maxima + first), sub(largest, offset, vl), vl);
  });
}

}  // namespace mxkit::detail::rvv
