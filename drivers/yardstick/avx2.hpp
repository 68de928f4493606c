/// The yardstick's loops on the host. Each stands for the RISC-V loop of its name.
#pragma once

#include "mxkit/detail/avx2/encode.hpp"
#include "mxkit/driver.hpp"

namespace mxkit::driver {

using namespace mxkit::detail::avx2;

template <class In>
void narrow_only(const In* values, std::uint8_t* bytes, std::size_t count) {
  for (std::size_t first = 0; first + batch <= count; first += batch) {
    const auto at = [&](std::size_t i) { return load_whole(values + first + (i * lanes)); };
    if constexpr (sizeof(In) == 2) {
      store(bytes + first, _mm256_packs_epi16(at(0), at(2)));
    } else {
      store(bytes + first, narrowed({{at(0), at(1), at(2), at(3)}}));
    }
  }
}

/// Steps twelve independent sums until they have taken `count` products, `each` to a step.
template <class Vector, class Step>
void keep_summing(std::size_t count, std::size_t each, Vector factor, Step step) {
  Vector sums[12] = {};
  for (std::size_t left = count / (12 * each); left != 0; --left) {
    MXKIT_DETAIL_UNROLL for (Vector& sum : sums) {
      asm volatile("" : "+x"(factor), "+x"(sum));
      sum = step(sum, factor);
    }
  }
  MXKIT_DETAIL_UNROLL for (const Vector& sum : sums) asm volatile("" : : "x"(sum));
}

inline void multiply_add_only(std::size_t count) {
  keep_summing(count, lanes, _mm256_setzero_ps(),
               [](__m256 sum, __m256 by) { return _mm256_fmadd_ps(by, by, sum); });
}

inline void multiply_add_bytes_only(std::size_t count) {
  keep_summing(count, batch, _mm256_setzero_si256(), [](__m256i sum, __m256i by) {
    return _mm256_add_epi16(sum, _mm256_maddubs_epi16(by, by));
  });
}

}  // namespace mxkit::driver
