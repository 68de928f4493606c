/* The kernels for C99, in the static library libmxkit.a. docs/c.md says how to build it.
 *
 * Each operation takes a kernel, which a macro names. A program links only those that it names.
 * The contracts are those of the C++ functions, in docs/kernels.md. Besides, every function checks
 * every enumerator and pointer, and that the sizes fit a `size_t`. One that returns anything but
 * MXKIT_OK has written nothing. */
#ifndef MXKIT_MXKIT_H
#define MXKIT_MXKIT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-use-using, performance-enum-size) */

/* Enumerations are passed as `int`, so that no compiler flag changes their size. */
typedef int mxkit_status;
enum {
  MXKIT_OK,
  MXKIT_BAD_PE,         /* The index is not below the count, or several PEs have no sync. */
  MXKIT_BAD_BLOCK_SIZE, /* It is not 0, a multiple of 32 up to 1024 for MX, or 16 for NVFP4. Or a
                           tile of a matrix multiply is neither 32n wide nor a whole row. */
  MXKIT_BAD_STRIDE,     /* A stride is shorter than its row. */
  MXKIT_BAD_LAYOUT,     /* The scaling does not have that scale layout, or the packed layout is
                           unknown. */
  MXKIT_BAD_OPTION,     /* An enumerator, a null or misaligned pointer, a size that is too large, or
                           a tensor that the kernel does not take. */
  MXKIT_BAD_OVERLAP,    /* An output shares bytes with another buffer of the call. */
  MXKIT_BAD_SCALING,    /* A tensor has scales or an amax that its scaling has no use for, or it is
                           packed and names no scaling. */
  MXKIT_BAD_FACTOR /* A factor of 0 that may only have been left out: see mxkit_matmul_options. */
};

/* A sentence about the status, for any value of it. */
const char* mxkit_describe(mxkit_status status);

/* Element formats, and then the types of values. */
typedef int mxkit_type;
enum {
  MXKIT_E4M3,
  MXKIT_E5M2,
  MXKIT_E4M3FNUZ,
  MXKIT_E5M2FNUZ,
  MXKIT_E3M2,
  MXKIT_E2M3,
  MXKIT_E2M1,
  MXKIT_E1M2,
  MXKIT_INT8,
  MXKIT_BF16,
  MXKIT_FP16,
  MXKIT_FP32
};

/* What shares a scale. Values have MXKIT_PER_TENSOR, which is also the default for codes that come
 * without block scales. Packed weights hide theirs, so they must name their scaling. The numbers
 * are those of an export's header. */
typedef int mxkit_scaling;
enum { MXKIT_SCALING_DEFAULT, MXKIT_PER_TENSOR, MXKIT_MX, MXKIT_NVFP4, MXKIT_TILED };

typedef int mxkit_storage;
enum {
  MXKIT_TAIL,    /* [rows, columns], with blocks along the rows. */
  MXKIT_NONTAIL, /* [outer, rows, inner, columns], with blocks down the columns. */
  MXKIT_PACKED   /* What `mxkit_pack` made of weights [n, k]: n rows and k columns. */
};

typedef int mxkit_scale_layout;
enum {
  MXKIT_SCALES_DEFAULT, /* Compact for MX, and padded for NVFP4. */
  MXKIT_SCALES_COMPACT,
  MXKIT_SCALES_INTERLEAVED,
  MXKIT_SCALES_DENSE,
  MXKIT_SCALES_SWIZZLED,
  MXKIT_SCALES_PADDED
};

/* The orders of packed bytes. The numbers are those of an export's header. */
enum { MXKIT_PANELS_OF_32 };

/* How a tensor is stored. A field that is 0 has its default, and 0 rows or columns is empty. */
typedef struct mxkit_layout {
  mxkit_type type;
  mxkit_scaling scaling;
  size_t rows;
  size_t columns;
  mxkit_storage storage;
  size_t stride; /* Bytes from one row of codes to the next, or elements for values. */
  size_t outer;  /* Both are 1 by default, and for MXKIT_NONTAIL only. */
  size_t inner;
  size_t block_size; /* 32 by default for MX, and always 16 for NVFP4. */
  mxkit_scale_layout scale_layout;
  size_t tile_rows; /* These three are for MXKIT_TILED only. A size of 0 is the whole axis. */
  size_t tile_columns;
  mxkit_type tile_scale_type; /* MXKIT_BF16, MXKIT_FP16 or MXKIT_FP32, which is the default. */
  int packed_layout;          /* MXKIT_PANELS_OF_32. */
} mxkit_layout;

/* A tensor to be read. It owns nothing. */
typedef struct mxkit_tensor {
  mxkit_layout layout;
  const void* data;          /* Codes, values or packed bytes. */
  const uint8_t* scales;     /* The block scales, unless packed. Null if the scaling has none. */
  const float* tensor_scale; /* Null means 1. */
  const float* amax;         /* For NVFP4 only. Unless null or 0, it gives the tensor scale. */
  size_t scale_stride;       /* For a slice: see docs/kernels.md. */
  const void* tile_scales;   /* For MXKIT_TILED only, packed or not: a scale for each tile. */
} mxkit_tensor;

/* Who is calling. All PEs make the same call. A null `mxkit_pe*` means the only PE. */
typedef struct mxkit_pe {
  unsigned index;
  unsigned count;
  void (*sync)(void* context); /* A barrier that orders memory, for the functions that wait. */
  void* context;
} mxkit_pe;

/* Bytes to allocate, padding included. Each is 0 for a layout that is not legal. */
size_t mxkit_code_bytes(const mxkit_layout* layout);
size_t mxkit_scale_bytes(const mxkit_layout* layout);
size_t mxkit_packed_bytes(const mxkit_layout* weights);

/* Below, `values` has the kernel's type and the layout's shape, and `value_stride` counts the
 * elements from one row to the next; 0 means no gap. A null `options` means the defaults. */

/* ---- MX ----
 * type: bf16, fp16, fp32.  format: e4m3 ... int8.  direction: tail, nontail.
 * rule: ocp, rceil, ceil, even; cublas for e4m3 and e5m2; dynamic_range for e2m1.
 * round: rint; away and floor for e2m1 and e1m2. */
typedef struct mxkit_mx_kernel mxkit_mx_kernel;
#define MXKIT_MX_KERNEL(type, format, rule, round, direction) \
  MXKIT_DETAIL_KERNEL_5(mx, type, format, rule, round, direction)

enum { MXKIT_FILL_NAN, MXKIT_FILL_ZERO };

typedef struct mxkit_mx_options {
  int nan_fill;       /* What the elements of a block with an Inf or a NaN become. */
  float amax_floor;   /* For cublas. */
  float dst_type_max; /* For dynamic_range: from 6 to 12, or 0 for 6. */
} mxkit_mx_options;

/* `to` must have the kernel's format and direction. It does not wait. */
mxkit_status mxkit_mx_quantize(const mxkit_mx_kernel* kernel, const void* values,
                               size_t value_stride, const mxkit_layout* to, uint8_t* codes,
                               uint8_t* scales, const mxkit_mx_options* options,
                               const mxkit_pe* pe);

/* Both directions at once.  type, format, rule, round: as for MXKIT_MX_KERNEL. */
typedef struct mxkit_mx_dual_kernel mxkit_mx_dual_kernel;
#define MXKIT_MX_DUAL_KERNEL(type, format, rule, round) \
  MXKIT_DETAIL_KERNEL_5(dual, type, format, rule, round, nontail)

typedef struct mxkit_mx_dual_outputs {
  uint8_t* codes;
  uint8_t* scales;
  uint8_t* columnwise_codes; /* Of the same shape and stride as `codes`. */
  uint8_t* columnwise_scales;
} mxkit_mx_dual_outputs;

/* `to` describes the columnwise output: MXKIT_NONTAIL, with `outer` matrices and no `inner`. The
 * rowwise one is MXKIT_TAIL, with outer * rows rows. It does not wait. */
mxkit_status mxkit_mx_quantize_dual(const mxkit_mx_dual_kernel* kernel, const void* values,
                                    size_t value_stride, const mxkit_layout* to,
                                    const mxkit_mx_dual_outputs* outputs,
                                    const mxkit_mx_options* options, const mxkit_pe* pe);

/* The same with a scale for each tile of 32 x 32. `columnwise_codes` must be null. */
mxkit_status mxkit_mx_quantize_square(const mxkit_mx_dual_kernel* kernel, const void* values,
                                      size_t value_stride, const mxkit_layout* to,
                                      const mxkit_mx_dual_outputs* outputs,
                                      const mxkit_mx_options* options, const mxkit_pe* pe);

/* Each group of rows as a tensor of its own.  The macro's arguments are MXKIT_MX_KERNEL's. */
typedef struct mxkit_mx_grouped_kernel mxkit_mx_grouped_kernel;
#define MXKIT_MX_GROUPED_KERNEL(type, format, rule, round, direction) \
  MXKIT_DETAIL_KERNEL_5(mx_grouped, type, format, rule, round, direction)

/* Bytes to allocate for the scales, wherever the groups end, or 0 if the layout is not legal. */
size_t mxkit_mx_grouped_scale_bytes(const mxkit_layout* to, size_t group_count);

/* `ends` has the row at which each group ends. The scale layout is the default, or else swizzled
 * for MXKIT_TAIL and interleaved for MXKIT_NONTAIL. It does not wait. */
mxkit_status mxkit_mx_quantize_grouped(const mxkit_mx_grouped_kernel* kernel, const void* values,
                                       size_t value_stride, const mxkit_layout* to,
                                       const uint32_t* ends, size_t group_count, uint8_t* codes,
                                       uint8_t* scales, const mxkit_mx_options* options,
                                       const mxkit_pe* pe);

/* ---- NVFP4 ----
 * type: bf16, fp16, fp32.  round: rint, stochastic. */
typedef struct mxkit_nvfp4_kernel mxkit_nvfp4_kernel;
#define MXKIT_NVFP4_KERNEL(type, round) MXKIT_DETAIL_KERNEL_2(nvfp4, type, round)

enum { MXKIT_NVFP4_1D, MXKIT_NVFP4_2D };

typedef struct mxkit_nvfp4_options {
  int blocks; /* MXKIT_NVFP4_1D or MXKIT_NVFP4_2D. */
  uint64_t seed;
} mxkit_nvfp4_options;

/* Either output may be left out, with null codes. The columnwise one is the transpose. */
typedef struct mxkit_nvfp4_outputs {
  uint8_t* codes;
  uint8_t* scales;
  uint8_t* columnwise_codes;
  uint8_t* columnwise_scales;
  size_t columnwise_stride;
} mxkit_nvfp4_outputs;

/* Writes the largest magnitude, skipping NaN. `scratch` has a float for each PE. It waits. */
mxkit_status mxkit_nvfp4_amax(const mxkit_nvfp4_kernel* kernel, const void* values,
                              size_t value_stride, const mxkit_layout* to, float* amax,
                              float* scratch, const mxkit_pe* pe);

/* `to` describes the rowwise output. A null `amax` means a tensor scale of 1. It does not wait. */
mxkit_status mxkit_nvfp4_quantize(const mxkit_nvfp4_kernel* kernel, const void* values,
                                  size_t value_stride, const float* amax, const mxkit_layout* to,
                                  const mxkit_nvfp4_outputs* outputs,
                                  const mxkit_nvfp4_options* options, const mxkit_pe* pe);

/* With the Hadamard rotation.  type, round: as for MXKIT_NVFP4_KERNEL. The number of rows is a
 * multiple of 16. */
typedef struct mxkit_nvfp4_rotated_kernel mxkit_nvfp4_rotated_kernel;
#define MXKIT_NVFP4_ROTATED_KERNEL(type, round) MXKIT_DETAIL_KERNEL_2(rotated, type, round)

/* `mxkit_nvfp4_amax` of the rotated tensor. */
mxkit_status mxkit_nvfp4_rotated_amax(const mxkit_nvfp4_rotated_kernel* kernel, const void* values,
                                      size_t value_stride, const mxkit_layout* to, float* amax,
                                      float* scratch, const mxkit_pe* pe);

/* `mxkit_nvfp4_quantize`, with the columnwise output rotated and under `columnwise_amax`. That
 * output may not be left out. */
mxkit_status mxkit_nvfp4_quantize_rotated(const mxkit_nvfp4_rotated_kernel* kernel,
                                          const void* values, size_t value_stride,
                                          const float* amax, const float* columnwise_amax,
                                          const mxkit_layout* to,
                                          const mxkit_nvfp4_outputs* outputs,
                                          const mxkit_nvfp4_options* options, const mxkit_pe* pe);

/* ---- Per-tensor FP8 with delayed scaling ----
 * type: bf16, fp16, fp32.  format: e4m3, e5m2, e4m3fnuz, e5m2fnuz. */
typedef struct mxkit_fp8_kernel mxkit_fp8_kernel;
#define MXKIT_FP8_KERNEL(type, format) MXKIT_DETAIL_KERNEL_2(fp8, type, format)

/* A fresh state is scale 1 and a history of zeros. The `next_` pointers may equal the others. */
typedef struct mxkit_fp8_state {
  const float* scale;
  const float* history;
  float* next_scale; /* The tensor scale of this step's codes. */
  float* next_history;
  size_t history_length;
} mxkit_fp8_state;

/* `to` must have the kernel's format. `scratch` has a float for each PE. It waits. */
mxkit_status mxkit_fp8_cast(const mxkit_fp8_kernel* kernel, const void* values, size_t value_stride,
                            const mxkit_layout* to, uint8_t* codes, const mxkit_fp8_state* state,
                            float* scratch, const mxkit_pe* pe);

/* ---- A float scale for each tile ----
 * type: bf16, fp16, fp32.  format: e4m3, e5m2, e4m3fnuz, e5m2fnuz, int8. */
typedef struct mxkit_tiled_kernel mxkit_tiled_kernel;
#define MXKIT_TILED_KERNEL(type, format) MXKIT_DETAIL_KERNEL_2(tiled, type, format)

/* `to` must have the kernel's format, and `scales` its tile_scale_type. It does not wait. */
mxkit_status mxkit_tiled_quantize(const mxkit_tiled_kernel* kernel, const void* values,
                                  size_t value_stride, const mxkit_layout* to, uint8_t* codes,
                                  void* scales, const mxkit_pe* pe);

/* ---- Dequantising ----
 * type: bf16, fp16, fp32. */
typedef struct mxkit_dequantize_kernel mxkit_dequantize_kernel;
#define MXKIT_DEQUANTIZE_KERNEL(type) MXKIT_DETAIL_KERNEL_1(dequantize, type)

/* `from` is codes that are not packed. It does not wait. */
mxkit_status mxkit_dequantize(const mxkit_dequantize_kernel* kernel, const mxkit_tensor* from,
                              void* values, size_t value_stride, const mxkit_pe* pe);

/* ---- Packed weights ---- */

/* Rearranges weights [n, k], or non-tail [k, n], into `bytes`. To multiply by those, give a tensor
 * of n rows and k columns with MXKIT_PACKED and the weights' other fields. It does not wait. */
mxkit_status mxkit_pack(const mxkit_tensor* weights, uint8_t* bytes, const mxkit_pe* pe);

/* GGUF's blocks have a layout of MXKIT_E2M1, MXKIT_MX or MXKIT_NVFP4, and columns that are whole
 * blocks. This gives the bytes of a row, or 0 for any other layout. */
size_t mxkit_gguf_row_bytes(const mxkit_layout* weights);

/* `mxkit_pack` for such blocks. The layout is MXKIT_TAIL, and its stride is that of the blocks'
 * rows. `mxkit_packed_bytes` takes it too. It does not wait. */
mxkit_status mxkit_pack_gguf(const mxkit_layout* weights, const uint8_t* blocks, uint8_t* bytes,
                             const mxkit_pe* pe);

/* Row i of a result is row `rows[i]` of the weights. A null `mxkit_lookup*` means all rows. */
typedef struct mxkit_lookup {
  const uint32_t* rows;
  size_t count;
} mxkit_lookup;

/* Bytes to allocate for the scales of `mxkit_unpack`. Of the lookup, only the count is read. */
size_t mxkit_unpacked_scale_bytes(const mxkit_layout* weights, const mxkit_lookup* lookup);

/* Copies packed weights into codes and dense scales. `scales` is null under MXKIT_PER_TENSOR.
 * Unless it is null, the caller's own `result` gets the tensor, which `mxkit_dequantize` takes once
 * all PEs have returned. It shares the weights' tensor scale and amax. It does not wait. */
mxkit_status mxkit_unpack(const mxkit_tensor* weights, const mxkit_lookup* lookup, uint8_t* codes,
                          size_t code_stride, void* scales, mxkit_tensor* result,
                          const mxkit_pe* pe);

/* The same into GGUF's blocks, whose rows are `stride` bytes apart; 0 means no gap. */
mxkit_status mxkit_unpack_gguf(const mxkit_tensor* weights, const mxkit_lookup* lookup,
                               uint8_t* blocks, size_t stride, const mxkit_pe* pe);

/* ---- Matrix multiply ---- */

/* a, b: `any` codes by `any`, or values of bf16, fp16 or fp32 by `any`. These link a fraction of
 * the code, and take MX blocks of 32 only: mxint8 or tiled_int8 by mxfp4 or nvfp4, and tiled_e4m3
 * by tiled_e4m3.  storage: B's, stored or packed. */
typedef struct mxkit_matmul_kernel mxkit_matmul_kernel;
#define MXKIT_MATMUL_KERNEL(a, b, storage) MXKIT_DETAIL_KERNEL_3(matmul, a, b, storage)

/* Start from MXKIT_MATMUL_DEFAULTS, and every 0 that you set means 0. If you name only some fields
 * instead, a 0 may be one that you left out. A scale of 0 then means 1, and the call is refused if
 * alpha is 0, or if there is a C and beta is 0. */
typedef struct mxkit_matmul_options {
  float alpha;
  float beta;
  float scale_c;
  float scale_d;     /* For an FP8 D only. */
  const float* bias; /* [n], or null. */
  const void* c;     /* [m, n] of D's type, or of bf16 under an FP8 D. Read unless beta is 0. */
  float* amax_d;     /* Gets the largest magnitude of D before it is rounded, unless null. */
  size_t stride;     /* Elements from one row of C or D to the next; 0 means n. */
  int from_defaults; /* Set by MXKIT_MATMUL_DEFAULTS. */
  size_t workspace_floats; /* The workspace's size, if it is larger than the call needs. */
} mxkit_matmul_options;
#define MXKIT_MATMUL_DEFAULTS {1, 0, 1, 1, NULL, NULL, NULL, 0, 1, 0}

/* Floats to allocate for the workspace, or 0 if a layout is not legal. */
size_t mxkit_matmul_workspace_floats(const mxkit_layout* a, const mxkit_layout* b,
                                     unsigned pe_count);
/* The same for one that holds all of A. Give it as the options' workspace_floats, and the call
 * waits at most three times. */
size_t mxkit_matmul_full_workspace_floats(const mxkit_layout* a, const mxkit_layout* b,
                                          unsigned pe_count);

/* D = alpha * A * B^T + beta * C + bias, for A of [m, k] and B of [n, k]. A non-tail operand has k
 * rows. `d_type` is a type of values or an FP8 format. It waits. */
mxkit_status mxkit_matmul(const mxkit_matmul_kernel* kernel, const mxkit_tensor* a,
                          const mxkit_tensor* b, const mxkit_matmul_options* options,
                          mxkit_type d_type, void* d, float* workspace, const mxkit_pe* pe);

/* ---- The grouped matrix multiply of a mixture of experts ----
 * a, b, storage: as for MXKIT_MATMUL_KERNEL. */
typedef struct mxkit_grouped_kernel mxkit_grouped_kernel;
#define MXKIT_GROUPED_KERNEL(a, b, storage) MXKIT_DETAIL_KERNEL_3(grouped, a, b, storage)

/* Sorted by expert, each pair of a token and an expert has a position. */
typedef struct mxkit_groups {
  const uint32_t* ends;   /* The position at which each expert's group ends. It may be empty. */
  size_t count;           /* How many experts there are: at least one. */
  const uint32_t* a_rows; /* The row of A for each position. Null means the position itself. */
  const uint32_t* d_rows; /* Likewise its row of C and D, which no other position may have. */
  size_t d_row_count;     /* How many rows C and D have. It is read only with d_rows. */
} mxkit_groups;

/* Floats to allocate for the workspace, whatever the routing, or 0 if a layout is not legal. */
size_t mxkit_grouped_matmul_workspace_floats(const mxkit_layout* a, const mxkit_layout* expert,
                                             unsigned pe_count);

/* `mxkit_matmul` of each group's rows by its own tensor among `experts`. The bias is [count, n]. It
 * waits twice. */
mxkit_status mxkit_grouped_matmul(const mxkit_grouped_kernel* kernel, const mxkit_tensor* a,
                                  const mxkit_tensor* experts, const mxkit_groups* groups,
                                  const mxkit_matmul_options* options, mxkit_type d_type, void* d,
                                  float* workspace, const mxkit_pe* pe);

/* NOLINTEND(modernize-use-using, performance-enum-size) */

#include "mxkit/c/kernel_list.h"

#ifdef __cplusplus
}
#endif

#endif
