/// Scalar back end: from codes to values.
#pragma once

#include "mxkit/detail/dequantize/recipe.hpp"
#include "mxkit/detail/scalar/spans.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::scalar {

template <int GroupLog2, class Out>
void dequantize_span(Scalar, std::integral_constant<int, GroupLog2>, const CodeTable& table,
                     const uint8_t* codes, size_t count, const float* factors, Out* values) {
  for (size_t i = 0; i < count; ++i) {
    store_value(values + i,
                table.values[load_code(table.nibbles, codes, i)] * factors[i >> GroupLog2]);
  }
}

template <class Scale>
void repeat_scales(Scalar, const Scale* scales, Repeats repeats, size_t count, float* factors) {
  size_t left = repeats.each - repeats.skipped;
  for (size_t done = 0; done < count; left = repeats.each) {
    const float scale = widen(*scales++);
    for (const size_t end = lesser(done + left, count); done < end; ++done) factors[done] = scale;
  }
}

template <class Recipe, class Out, class General, class Body>
void with_span_decoder(Scalar, const Recipe&, const Out*, const MatrixShape&, General general,
                       Body body) {
  body(general);
}

}  // namespace mxkit::detail::scalar
MXKIT_DETAIL_IEEE_END
