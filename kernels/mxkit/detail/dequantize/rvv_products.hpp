/// RVV and Zve32x back ends: the arithmetic in which they differ, on fp32 values that are held as
/// words. rvv.hpp defines it in vector floats, and zve32x.hpp in integer lanes.
#pragma once

#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

/// Whether the two below serve every lane. `values` are those of codes.
template <class Words>
MXKIT_DETAIL_INLINE bool can_multiply(Words values, Words factors, size_t vl);

/// It also serves wherever the factor and the product are both normal.
template <class Words>
MXKIT_DETAIL_INLINE Words multiply(Words values, Words factors, size_t vl);

/// Rounds to nearest even.
template <class Out, class Words>
MXKIT_DETAIL_INLINE void store_products(Out* to, Words products, size_t vl);

}  // namespace mxkit::detail::rvv
