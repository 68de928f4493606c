/// Zve32x back end: the RVV code, which only moves bytes.
#pragma once

#include "mxkit/detail/pack/rvv.hpp"
