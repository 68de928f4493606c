/// Scalar back end: its tag, and the functions on spans that several operators use. backend.hpp has
/// their contracts.
#pragma once

#include "mxkit/detail/code_tables.hpp"
#include "mxkit/detail/scalar/elements.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::scalar {

struct Scalar {
  static constexpr bool is_rvv = false, has_vector_floats = false, is_avx2 = false;
};

inline void copy_bytes(Scalar, uint8_t* to, size_t stride, const uint8_t* from, size_t from_stride,
                       size_t count) {
  for (size_t i = 0; i < count; ++i) to[i * stride] = from[i * from_stride];
}

inline void copy_rows(Scalar, ByteRows<uint8_t> to, ByteRows<const uint8_t> from, size_t count) {
  for (size_t row = 0; row < count; ++row) {
    for (size_t i = 0; i < to.length; ++i)
      to.first[(row * to.stride) + i] = i < from.length ? from.first[(row * from.stride) + i] : 0;
  }
}

inline void zero_bytes(Scalar, uint8_t* to, size_t stride, size_t count) {
  for (size_t i = 0; i < count; ++i) to[i * stride] = 0;
}

template <class In, bool SkipNan>
uint32_t span_amax(Scalar, const In* values, size_t count, std::bool_constant<SkipNan>,
                   size_t stride = 1) {
  uint32_t amax = 0;
  for (size_t i = 0; i < count; ++i) {
    const float value = widen(values[i * stride]);
    if (!SkipNan || !is_nan(value)) amax = greater(amax, magnitude_of(value));
  }
  return amax;
}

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

}  // namespace mxkit::detail::scalar
MXKIT_DETAIL_IEEE_END
