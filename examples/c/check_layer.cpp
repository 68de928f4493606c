/// The driver through which the harness checks layer.c. Firmware needs nothing from this file.
#include <initializer_list>

#include "layer.h"
#include "mxkit/driver.hpp"

namespace mxkit::driver {
namespace {

using std::size_t;
using std::uint8_t;

void wait_at(void* barrier) { (*static_cast<const Barrier*>(barrier))(); }

void require_each(std::initializer_list<const char*> keys, const char* value) {
  for (const char* key : keys) require(key, value);
}

void check_quantize() {
  require("in-dtype", "bf16");
  require("dtype", "int8");
  require("algo", "rceil");
  require("kernel", "tail");
  require("scale-layout", "compact");
  require("nan-fill", "nan");
  const size_t rows = size_argument("rows");
  const size_t k = size_argument("columns");
  const mxkit_layout layout = layer_activations(rows, k);
  const auto* x = input<std::uint16_t>(rows * k);
  uint8_t* codes = output(mxkit_code_bytes(&layout));
  uint8_t* scales = output(mxkit_scale_bytes(&layout), "scale");
  launch([&](Pe pe) {
    const mxkit_pe caller{pe.index, pe.count, nullptr, nullptr};
    return static_cast<Status>(layer_quantize(rows, k, x, codes, scales, &caller));
  });
}

void check_pack_and_multiply() {
  require("scaling", "mx");
  require("a-dtype", "int8");
  require("b-dtype", "e2m1");
  require("out-dtype", "fp32");
  require("bias", "no");
  require_each({"a-kernel", "b-kernel"}, "tail");
  require_each({"a-scale-layout", "b-scale-layout"}, "compact");
  require_each({"alpha", "scale-a", "scale-b"}, "0x3f800000");
  if (real("beta") != 0) refuse("beta");
  const size_t rows = size_argument("m");
  const size_t n = size_argument("n");
  const size_t k = size_argument("k");
  const mxkit_layout x = layer_activations(rows, k);
  const mxkit_layout w = layer_weights(n, k);
  const auto* x_codes = input<uint8_t>(mxkit_code_bytes(&x));
  const auto* x_scales = input<uint8_t>(mxkit_scale_bytes(&x), "a_scale");
  const auto* w_codes = input<uint8_t>(mxkit_code_bytes(&w), "b");
  const auto* w_scales = input<uint8_t>(mxkit_scale_bytes(&w), "b_scale");
  auto* packed = scratch<uint8_t>(mxkit_packed_bytes(&w));
  auto* workspace = scratch<float>(mxkit_matmul_workspace_floats(&x, &w, pe_count()));
  auto* y = output<float>(rows * n);
  auto* amax = output<float>(1, "amax");
  launch([&](Pe pe) {
    Barrier barrier{pe};
    const mxkit_pe caller{pe.index, pe.count, wait_at, &barrier};
    mxkit_status status = layer_pack(n, k, w_codes, w_scales, packed, &caller);
    barrier();
    if (status == MXKIT_OK)
      status = layer_multiply(rows, n, k, x_codes, x_scales, packed, y, amax, workspace, &caller);
    return static_cast<Status>(status);
  });
}

}  // namespace

void run_case() {
  require("block-size", "32");
  try_rounding_modes();
  if (is("op", "mx-quant")) return check_quantize();
  require("op", "matmul");
  check_pack_and_multiply();
}

}  // namespace mxkit::driver
