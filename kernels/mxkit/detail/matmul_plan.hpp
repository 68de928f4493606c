/// What the matmul back ends get: decoded operands, and what to do with the sums.
#pragma once

#include "mxkit/detail/partition.hpp"

namespace mxkit::detail {

/// Decoded operands are filled with zeros to a multiple of this many k, which changes no sum.
inline constexpr size_t k_unit = 16;

struct Decoded {
  const float* a;       ///< [m, k]
  const float* b;       ///< [k, n]
  const float* scales;  ///< [blocks, m + n]: A's, then B's.
  size_t m;
  size_t n;
  size_t k;
  size_t block_size;  ///< 0 without block scales.
  size_t blocks;
};

template <class D>
inline constexpr bool is_fp8 = false;
template <Format F>
inline constexpr bool is_fp8<Fp8<F>> = spec_of(F).is_fp8();

template <class D>
using AddendOf = std::conditional_t<is_fp8<D>, Bf16, D>;

template <class D>
struct Epilogue {
  float sum_factor;
  const AddendOf<D>* c;  ///< Null when beta is 0.
  float c_factor;
  const float* bias;
  float scale_d;
  D* d;
  size_t stride;
};

/// PEs share the result in panels of this many columns.
inline constexpr size_t panel_width = 64;

}  // namespace mxkit::detail
