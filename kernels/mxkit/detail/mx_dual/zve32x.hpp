/// Zve32x back end: the RVV code, which picks integer encoders where there are no vector floats.
#pragma once

#include "mxkit/detail/mx_dual/rvv.hpp"
