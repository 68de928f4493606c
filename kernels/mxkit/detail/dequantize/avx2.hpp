/// AVX2 back end: from codes to values.
#pragma once

#include "mxkit/detail/avx2/batches.hpp"
#include "mxkit/detail/dequantize/scalar.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::avx2 {

/// The eight magnitudes fit one vector, and the codes' top bit is the sign.
MXKIT_DETAIL_INLINE Floats decode_nibbles(const CodeTable& table, const uint8_t* codes) {
  const __m256 of_magnitudes = load_values(table.values);
  const __m256i places = _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28);
  Floats values;
  MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
    const __m256i spread = _mm256_srlv_epi32(spread_word(codes + (i * lanes / 2)), places);
    const __m256i signs = _mm256_slli_epi32(spread, 28) & words_of(~f32_magnitude);
    values.at[i] = as_floats(as_bits(_mm256_permutevar8x32_ps(of_magnitudes, spread)) | signs);
  }
  return values;
}

/// These loads take less time than a gather does.
MXKIT_DETAIL_INLINE Floats decode_bytes(const CodeTable& table, const uint8_t* codes) {
  Floats values;
  MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i, codes += lanes) {
    const auto of = [&](size_t lane) { return table.values[codes[lane]]; };
    values.at[i] = _mm256_setr_ps(of(0), of(1), of(2), of(3), of(4), of(5), of(6), of(7));
  }
  return values;
}

template <int GroupLog2, class Out>
void dequantize_span(Avx2, std::integral_constant<int, GroupLog2>, const CodeTable& table,
                     const uint8_t* codes, size_t count, const float* factors, Out* values) {
  const auto through = [&]<size_t CodesAByte>() MXKIT_DETAIL_INLINED {
    for_each_batch(count, [&](size_t first, size_t length) MXKIT_DETAIL_INLINED {
      Floats decoded = read_padded<batch / CodesAByte>(
          codes + (first / CodesAByte), ceil_div(length, CodesAByte),
          [&](const uint8_t* whole) MXKIT_DETAIL_INLINED {
            return CodesAByte == 2 ? decode_nibbles(table, whole) : decode_bytes(table, whole);
          });
      read_padded<(batch >> GroupLog2)>(
          factors + (first >> GroupLog2), ceil_div(length, 1 << GroupLog2),
          [&](const float* whole) MXKIT_DETAIL_INLINED {
            MXKIT_DETAIL_UNROLL for (size_t i = 0; i < vectors_a_batch; ++i) {
              const float* factor = whole + ((i * lanes) >> GroupLog2);
              decoded.at[i] *= GroupLog2 == 0 ? load_values(factor) : _mm256_set1_ps(*factor);
            }
          });
      store_batch(values + first, decoded, length);
    });
  };
  if (table.nibbles) return through.template operator()<2>();
  through.template operator()<1>();
}

}  // namespace mxkit::detail::avx2
MXKIT_DETAIL_IEEE_END
