/// RVV back end: MX blocks down the columns of a strip. Each lane owns one block.
#pragma once

#include "mxkit/detail/rvv/bytes.hpp"
#include "mxkit/detail/rvv/mx_scales.hpp"

namespace mxkit::detail::rvv {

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

/// The largest magnitude of each column. The unsigned maximum finds it among the negative values
/// and the signed one among the positive, which is cheaper than masking every sign.
template <class In>
void measure_strip(const Rows<const In, uint8_t> rows, size_t columns, In* maxima) {
  using Bits = BitsOf<In>;
  using Signed = std::make_signed_t<Bits>;
  for_each_column_step<sizeof(In) == 2 ? m8 : m4>(columns, [&](auto width, size_t first,
                                                               size_t vl) {
    const In* values = rows.values + first;
    auto negative = load_bits<width>(values, 1, vl);
    auto positive = view<Signed>(negative);
#pragma clang loop unroll_count(2)
    for (size_t row = 1; row < rows.count; ++row) {
      values += rows.value_stride;
      const auto bits = load_bits<width>(values, 1, vl);
      negative = max(negative, bits, vl);
      positive = max_signed(positive, view<Signed>(bits), vl);
    }
    const auto magnitudes = view<Signed>(bit_and(negative, static_cast<Bits>(Bits(~0U) >> 1), vl));
    store(reinterpret_cast<Bits*>(maxima + first), view<Bits>(max_signed(magnitudes, positive, vl)),
          vl);
  });
}

template <class Encoder, class Recipe>
[[gnu::noinline]] void encode_strip(const Recipe recipe,
                                    const Rows<const typename Recipe::Input, uint8_t> rows,
                                    size_t columns, const uint8_t* scales) {
  for_each_column_step<Encoder::width>(columns, [&](auto width, size_t first, size_t vl) {
    const auto keys = Encoder::keys(U8<width>::load(scales + first, vl), vl);
    const auto* values = rows.values + first;
    uint8_t* codes = rows.codes + Recipe::spec.bytes(first);
    for (size_t left = rows.count; left != 0; --left) {
      store_codes<Recipe::format>(codes, Encoder::template encode<width>(recipe, values, keys, vl),
                                  vl);
      values += rows.value_stride;
      codes += rows.code_stride;
    }
  });
}

template <class Recipe>
bool scale_strip(const Recipe& recipe, const Rows<const typename Recipe::Input, uint8_t>& rows,
                 size_t columns, uint8_t* scales) {
  typename Recipe::Input maxima[widest_strip];
  measure_strip(rows, columns, maxima);
  return choose_scales<Recipe, m4>(recipe, maxima, columns, scales);
}

template <class Recipe>
void quantize_strip(Rvv, const Recipe& recipe,
                    const Rows<const typename Recipe::Input, uint8_t>& rows, size_t columns,
                    uint8_t* scales) {
  if (scale_strip(recipe, rows, columns, scales)) {
    encode_strip<FastEncoder<Recipe>>(recipe, rows, columns, scales);
  } else {
    encode_strip<GeneralEncoder<Recipe>>(recipe, rows, columns, scales);
  }
}

}  // namespace mxkit::detail::rvv
