#include "layer.h"

mxkit_layout layer_activations(size_t rows, size_t k) {
  return (mxkit_layout){.type = MXKIT_INT8, .scaling = MXKIT_MX, .rows = rows, .columns = k};
}

mxkit_layout layer_weights(size_t n, size_t k) {
  return (mxkit_layout){.type = MXKIT_E2M1, .scaling = MXKIT_MX, .rows = n, .columns = k};
}

mxkit_status layer_pack(size_t n, size_t k, const uint8_t* codes, const uint8_t* scales,
                        uint8_t* packed, const mxkit_pe* pe) {
  const mxkit_tensor weights = {.layout = layer_weights(n, k), .data = codes, .scales = scales};
  return mxkit_pack(&weights, packed, pe);
}

mxkit_status layer_quantize(size_t rows, size_t k, const uint16_t* x, uint8_t* codes,
                            uint8_t* scales, const mxkit_pe* pe) {
  const mxkit_layout layout = layer_activations(rows, k);
  return mxkit_mx_quantize(MXKIT_MX_KERNEL(bf16, int8, rceil, rint, tail), x, 0, &layout, codes,
                           scales, NULL, pe);
}

mxkit_status layer_multiply(size_t rows, size_t n, size_t k, const uint8_t* codes,
                            const uint8_t* scales, const uint8_t* packed, float* y, float* amax,
                            float* workspace, const mxkit_pe* pe) {
  const mxkit_tensor x = {.layout = layer_activations(rows, k), .data = codes, .scales = scales};
  mxkit_tensor weights = {.layout = layer_weights(n, k), .data = packed};
  weights.layout.storage = MXKIT_PACKED;
  mxkit_matmul_options options = MXKIT_MATMUL_DEFAULTS;
  options.amax_d = amax;
  return mxkit_matmul(MXKIT_MATMUL_KERNEL(mxint8, mxfp4, packed), &x, &weights, &options,
                      MXKIT_FP32, y, workspace, pe);
}
