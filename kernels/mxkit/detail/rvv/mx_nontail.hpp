/// RVV back end: MX blocks down the columns of a strip. Each lane owns one block.
#pragma once

#include "mxkit/detail/rvv/maxima.hpp"
#include "mxkit/detail/rvv/mx_scales.hpp"
#include "mxkit/detail/rvv/runs.hpp"

namespace mxkit::detail::rvv {

template <class Encoder, class Recipe>
MXKIT_DETAIL_LOOP void encode_strip(const Recipe& recipe,
                                    const Rows<const typename Recipe::Input, uint8_t>& given,
                                    size_t columns, const uint8_t* scales) {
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

template <class Recipe>
bool scale_strip(const Recipe& recipe, const Rows<const typename Recipe::Input, uint8_t>& rows,
                 size_t columns, uint8_t* scales, uint8_t* flags) {
  typename Recipe::Input maxima[widest_strip];
  measure_columns(rows.values, rows.value_stride, rows.count, columns, maxima);
  return choose_scales<Recipe, m4>(recipe, maxima, columns, scales, flags);
}

template <Vectorized Recipe>
void quantize_strip(Rvv, const Recipe& recipe,
                    const Rows<const typename Recipe::Input, uint8_t>& rows, size_t columns,
                    uint8_t* scales) {
  uint8_t flags[widest_strip];
  if (scale_strip(recipe, rows, columns, scales, flags))
    return encode_strip<FastEncoder<Recipe>, Recipe>(recipe, rows, columns, scales);
  for_each_run(flags, columns, fewest_columns, [&](Range run, bool flagged) {
    auto part = rows;
    part.values += run.begin;
    part.codes += Recipe::spec.bytes(run.begin);
    const size_t count = run.end - run.begin;
    if (!flagged) {
      encode_strip<FastEncoder<Recipe>, Recipe>(recipe, part, count, scales + run.begin);
    } else if constexpr (uses_rvv_floats) {
      encode_strip<GeneralEncoder<Recipe>, Recipe>(recipe, part, count, scales + run.begin);
    } else {
      quantize_strip(scalar::Scalar{}, recipe, part, count, scales + run.begin);
    }
  });
}

}  // namespace mxkit::detail::rvv
