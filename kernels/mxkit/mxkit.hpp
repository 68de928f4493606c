/// Every mxkit kernel.
#pragma once

#include "mxkit/capabilities.hpp"
#include "mxkit/dequantize.hpp"
#include "mxkit/export_view.hpp"
#include "mxkit/fp8_delayed.hpp"
#include "mxkit/grouped_matmul.hpp"
#include "mxkit/matmul.hpp"
#include "mxkit/mx_dual.hpp"
#include "mxkit/mx_grouped.hpp"
#include "mxkit/mx_quantize.hpp"
#include "mxkit/nvfp4_quantize.hpp"
#include "mxkit/nvfp4_rotated.hpp"
#include "mxkit/pack.hpp"
#include "mxkit/quantized_view.hpp"
#include "mxkit/tiled_quantize.hpp"
#include "mxkit/unpack.hpp"
