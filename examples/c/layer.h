/* A linear layer in C99: y = x * W^T, with MXINT8 activations and packed MXFP4 weights.
 * Every PE makes each call. A step reads what the one before wrote, so wait in between. */
#ifndef LAYER_H
#define LAYER_H

#include <mxkit/mxkit.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `rows` of `k` activations, and the weights of `n` outputs. Ask mxkit.h for their sizes. */
mxkit_layout layer_activations(size_t rows, size_t k);
mxkit_layout layer_weights(size_t n, size_t k);

/* Once, when the model is loaded. */
mxkit_status layer_pack(size_t n, size_t k, const uint8_t* codes, const uint8_t* scales,
                        uint8_t* packed, const mxkit_pe* pe);

/* `x` is bf16. */
mxkit_status layer_quantize(size_t rows, size_t k, const uint16_t* x, uint8_t* codes,
                            uint8_t* scales, const mxkit_pe* pe);

/* `y` is [rows, n], and `amax` gets its largest magnitude. */
mxkit_status layer_multiply(size_t rows, size_t n, size_t k, const uint8_t* codes,
                            const uint8_t* scales, const uint8_t* packed, float* y, float* amax,
                            float* workspace, const mxkit_pe* pe);

#ifdef __cplusplus
}
#endif

#endif
