/* Every kernel of the C interface, as lists that declare them here and define them in the library.
 * Nothing in this file is public. */
#ifndef MXKIT_C_KERNEL_LIST_H
#define MXKIT_C_KERNEL_LIST_H

/* clang-format off */
/* The public macros go through these, so that their arguments may be macros too. */
#define MXKIT_DETAIL_KERNEL_1(list, a) (&mxkit_detail_##list##_##a)
#define MXKIT_DETAIL_KERNEL_2(list, a, b) (&mxkit_detail_##list##_##a##_##b)
#define MXKIT_DETAIL_KERNEL_3(list, a, b, c) (&mxkit_detail_##list##_##a##_##b##_##c)
#define MXKIT_DETAIL_KERNEL_5(list, a, b, c, d, e) (&mxkit_detail_##list##_##a##_##b##_##c##_##d##_##e)

#define MXKIT_DETAIL_TYPES(X, ...) X(bf16, __VA_ARGS__) X(fp16, __VA_ARGS__) X(fp32, __VA_ARGS__)

#define MXKIT_DETAIL_MX_RULE(X, ...) \
  MXKIT_DETAIL_TYPES(X, __VA_ARGS__, tail) MXKIT_DETAIL_TYPES(X, __VA_ARGS__, nontail)
#define MXKIT_DETAIL_MX_RULES(X, format, round) \
  MXKIT_DETAIL_MX_RULE(X, format, ocp, round) MXKIT_DETAIL_MX_RULE(X, format, rceil, round) \
  MXKIT_DETAIL_MX_RULE(X, format, ceil, round) MXKIT_DETAIL_MX_RULE(X, format, even, round)
#define MXKIT_DETAIL_MX_ROUNDS(X, format) \
  MXKIT_DETAIL_MX_RULES(X, format, rint) MXKIT_DETAIL_MX_RULES(X, format, away) \
  MXKIT_DETAIL_MX_RULES(X, format, floor)

/* X(type, format, rule, round, direction) */
#define MXKIT_DETAIL_MX_e4m3(X) \
  MXKIT_DETAIL_MX_RULES(X, e4m3, rint) MXKIT_DETAIL_MX_RULE(X, e4m3, cublas, rint)
#define MXKIT_DETAIL_MX_e5m2(X) \
  MXKIT_DETAIL_MX_RULES(X, e5m2, rint) MXKIT_DETAIL_MX_RULE(X, e5m2, cublas, rint)
#define MXKIT_DETAIL_MX_e4m3fnuz(X) MXKIT_DETAIL_MX_RULES(X, e4m3fnuz, rint)
#define MXKIT_DETAIL_MX_e5m2fnuz(X) MXKIT_DETAIL_MX_RULES(X, e5m2fnuz, rint)
#define MXKIT_DETAIL_MX_e3m2(X) MXKIT_DETAIL_MX_RULES(X, e3m2, rint)
#define MXKIT_DETAIL_MX_e2m3(X) MXKIT_DETAIL_MX_RULES(X, e2m3, rint)
#define MXKIT_DETAIL_MX_e2m1(X) \
  MXKIT_DETAIL_MX_ROUNDS(X, e2m1) MXKIT_DETAIL_MX_RULE(X, e2m1, dynamic_range, rint) \
  MXKIT_DETAIL_MX_RULE(X, e2m1, dynamic_range, away) \
  MXKIT_DETAIL_MX_RULE(X, e2m1, dynamic_range, floor)
#define MXKIT_DETAIL_MX_e1m2(X) MXKIT_DETAIL_MX_ROUNDS(X, e1m2)
#define MXKIT_DETAIL_MX_int8(X) MXKIT_DETAIL_MX_RULES(X, int8, rint)
#define MXKIT_DETAIL_MX_all(X) \
  MXKIT_DETAIL_MX_e4m3(X) MXKIT_DETAIL_MX_e5m2(X) MXKIT_DETAIL_MX_e4m3fnuz(X) \
  MXKIT_DETAIL_MX_e5m2fnuz(X) MXKIT_DETAIL_MX_e3m2(X) MXKIT_DETAIL_MX_e2m3(X) \
  MXKIT_DETAIL_MX_e2m1(X) MXKIT_DETAIL_MX_e1m2(X) MXKIT_DETAIL_MX_int8(X)

/* X(type, round) */
#define MXKIT_DETAIL_NVFP4_all(X) MXKIT_DETAIL_TYPES(X, rint) MXKIT_DETAIL_TYPES(X, stochastic)

/* X(type, format) */
#define MXKIT_DETAIL_FP8_all(X) \
  MXKIT_DETAIL_TYPES(X, e4m3) MXKIT_DETAIL_TYPES(X, e5m2) MXKIT_DETAIL_TYPES(X, e4m3fnuz) \
  MXKIT_DETAIL_TYPES(X, e5m2fnuz)
#define MXKIT_DETAIL_TILED_all(X) MXKIT_DETAIL_FP8_all(X) MXKIT_DETAIL_TYPES(X, int8)

/* X(type) */
#define MXKIT_DETAIL_DEQUANTIZE_all(X) X(bf16) X(fp16) X(fp32)

/* X(a, b, storage) */
#define MXKIT_DETAIL_STORAGES(X, a, b) X(a, b, stored) X(a, b, packed)
#define MXKIT_DETAIL_MATMUL_any(X) MXKIT_DETAIL_STORAGES(X, any, any)
#define MXKIT_DETAIL_MATMUL_bf16(X) MXKIT_DETAIL_STORAGES(X, bf16, any)
#define MXKIT_DETAIL_MATMUL_fp16(X) MXKIT_DETAIL_STORAGES(X, fp16, any)
#define MXKIT_DETAIL_MATMUL_fp32(X) MXKIT_DETAIL_STORAGES(X, fp32, any)
#define MXKIT_DETAIL_MATMUL_mxint8(X) \
  MXKIT_DETAIL_STORAGES(X, mxint8, mxfp4) MXKIT_DETAIL_STORAGES(X, mxint8, nvfp4)
#define MXKIT_DETAIL_MATMUL_tiled(X) \
  MXKIT_DETAIL_STORAGES(X, tiled_int8, mxfp4) MXKIT_DETAIL_STORAGES(X, tiled_int8, nvfp4) \
  MXKIT_DETAIL_STORAGES(X, tiled_e4m3, tiled_e4m3)
#define MXKIT_DETAIL_MATMUL_all(X) \
  MXKIT_DETAIL_MATMUL_any(X) MXKIT_DETAIL_MATMUL_bf16(X) MXKIT_DETAIL_MATMUL_fp16(X) \
  MXKIT_DETAIL_MATMUL_fp32(X) MXKIT_DETAIL_MATMUL_mxint8(X) MXKIT_DETAIL_MATMUL_tiled(X)

/* A dual kernel has both directions, so only one of the two rows makes it. */
#define MXKIT_DETAIL_IF_tail(...)
#define MXKIT_DETAIL_IF_nontail(...) __VA_ARGS__

#define MXKIT_DETAIL_DECLARE_MX(type, format, rule, round, direction) \
  extern const mxkit_mx_kernel mxkit_detail_mx_##type##_##format##_##rule##_##round##_##direction; \
  extern const mxkit_mx_grouped_kernel mxkit_detail_mx_grouped_##type##_##format##_##rule##_##round##_##direction; \
  MXKIT_DETAIL_IF_##direction(extern const mxkit_mx_dual_kernel mxkit_detail_dual_##type##_##format##_##rule##_##round##_nontail;)
#define MXKIT_DETAIL_DECLARE_NVFP4(type, round) \
  extern const mxkit_nvfp4_kernel mxkit_detail_nvfp4_##type##_##round; \
  extern const mxkit_nvfp4_rotated_kernel mxkit_detail_rotated_##type##_##round;
#define MXKIT_DETAIL_DECLARE_FP8(type, format) \
  extern const mxkit_fp8_kernel mxkit_detail_fp8_##type##_##format;
#define MXKIT_DETAIL_DECLARE_TILED(type, format) \
  extern const mxkit_tiled_kernel mxkit_detail_tiled_##type##_##format;
#define MXKIT_DETAIL_DECLARE_DEQUANTIZE(type) \
  extern const mxkit_dequantize_kernel mxkit_detail_dequantize_##type;
#define MXKIT_DETAIL_DECLARE_MATMUL(a, b, storage) \
  extern const mxkit_matmul_kernel mxkit_detail_matmul_##a##_##b##_##storage; \
  extern const mxkit_grouped_kernel mxkit_detail_grouped_##a##_##b##_##storage;

MXKIT_DETAIL_MX_all(MXKIT_DETAIL_DECLARE_MX)
MXKIT_DETAIL_NVFP4_all(MXKIT_DETAIL_DECLARE_NVFP4)
MXKIT_DETAIL_FP8_all(MXKIT_DETAIL_DECLARE_FP8)
MXKIT_DETAIL_TILED_all(MXKIT_DETAIL_DECLARE_TILED)
MXKIT_DETAIL_DEQUANTIZE_all(MXKIT_DETAIL_DECLARE_DEQUANTIZE)
MXKIT_DETAIL_MATMUL_all(MXKIT_DETAIL_DECLARE_MATMUL)
/* clang-format on */

#endif
