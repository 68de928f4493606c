/// Scalar back end: from codes to values.
#pragma once

#include "mxkit/detail/code_tables.hpp"
#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/scalar/elements.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::scalar {

inline void decode_span(Scalar, const CodeTable& table, const uint8_t* codes, size_t code_stride,
                        size_t count, float* to, size_t stride) {
  for (size_t i = 0; i < count; ++i) to[i * stride] = table.values[codes[i * code_stride]];
}

inline void fill_floats(Scalar, float* values, size_t count, float value) {
  for (size_t i = 0; i < count; ++i) values[i] = value;
}

inline void multiply_span(Scalar, float* values, size_t count, float factor) {
  for (size_t i = 0; i < count; ++i) values[i] *= factor;
}

template <int GroupLog2, class Out>
void dequantize_span(Scalar, std::integral_constant<int, GroupLog2>, const CodeTable& table,
                     const uint8_t* codes, size_t count, const float* factors, Out* values) {
  for (size_t i = 0; i < count; ++i) {
    store_value(values + i,
                table.values[load_code(table.packed, codes, i)] * factors[i >> GroupLog2]);
  }
}

template <class Recipe, class Out, class Slowly, class Walk>
void with_span_decoder(Scalar, const Recipe&, const Out*, const MatrixShape&, Slowly slowly,
                       Walk walk) {
  walk(slowly);
}

}  // namespace mxkit::detail::scalar
MXKIT_DETAIL_IEEE_END
