/// Like every operator's header, pack.hpp alone gives the options and the sizes.
#include "mxkit/pack.hpp"

static_assert(mxkit::mx_scale_bytes(mxkit::MatrixShape{1, 64}, mxkit::MxOptions{}) == 2);
static_assert(mxkit::MatmulOptions{}.alpha == 1);
