/// What the back ends need to know about dequantising one tensor.
#pragma once

#include "mxkit/detail/view_geometry.hpp"

namespace mxkit::detail {

/// What each decoded block scale is multiplied by, one after the other.
struct TensorFactors {
  float in_order[2];

  template <class Backend>
  void apply(Backend backend, float* factors, size_t count) const {
    for (const float factor : in_order) {
      if (factor != 1) multiply_span(backend, factors, count, factor);
    }
  }
};

/// Every block size is a whole number of groups, and a back end gets a scale byte for each.
template <Scaling S>
inline constexpr int group_log2_of = std::countr_zero(lesser(block_unit, spec_of(S).block));

inline constexpr size_t longest_decoded_span = 4096;

/// Each scale stands for a run of `each` items, and the first `skipped` of those are left out.
struct Repeats {
  size_t each;
  size_t skipped;
};

inline constexpr size_t most_tile_factors = 512;

template <Scaling S>
struct DecodeRecipe {
  Format format;
  const CodeTable* elements;
  TensorFactors of_tensor;
};

}  // namespace mxkit::detail
