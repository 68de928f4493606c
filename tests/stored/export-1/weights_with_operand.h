/* Written by `mxkit export`: the index of weights.bin, for C99 or C++. It needs no library. */
#ifndef MXKIT_EXPORT_OF_WEIGHTS
#define MXKIT_EXPORT_OF_WEIGHTS

#include <stddef.h>
#include <stdint.h>

#ifndef MXKIT_EXPORT_TYPES
#define MXKIT_EXPORT_TYPES 1

/* A plain tensor has the model's own bytes. The others are [rows, columns] = [N, K] in panels. */
enum mxkit_export_scaling {
  MXKIT_EXPORT_PLAIN,
  MXKIT_EXPORT_TENSOR,
  MXKIT_EXPORT_MX,
  MXKIT_EXPORT_NVFP4,
  MXKIT_EXPORT_TILED
};

enum mxkit_export_type {
  MXKIT_EXPORT_E4M3,
  MXKIT_EXPORT_E5M2,
  MXKIT_EXPORT_E4M3FNUZ,
  MXKIT_EXPORT_E5M2FNUZ,
  MXKIT_EXPORT_E3M2,
  MXKIT_EXPORT_E2M3,
  MXKIT_EXPORT_E2M1,
  MXKIT_EXPORT_E1M2,
  MXKIT_EXPORT_INT8,
  MXKIT_EXPORT_BF16,
  MXKIT_EXPORT_FP16,
  MXKIT_EXPORT_FP32,
  MXKIT_EXPORT_OTHER
};

struct mxkit_export_tensor {
  const char *name;
  uint64_t offset; /* In the blob; a multiple of 64. */
  uint64_t bytes;
  uint64_t rows; /* The product of all sizes but the last. */
  uint64_t columns;
  enum mxkit_export_scaling scaling;
  enum mxkit_export_type type;
  uint32_t block_size;
  float tensor_scale; /* It multiplies a product's sums. */
  /* For MXKIT_EXPORT_TILED: a tile's size, and the offset of a float for each, row by row. */
  uint64_t tile_rows;
  uint64_t tile_columns;
  uint64_t tile_scales;
};

static inline uint32_t mxkit_export_word(const uint8_t *at) {
  return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static inline uint32_t mxkit_export_crc32(const uint8_t *bytes, size_t count) {
  uint32_t table[256];
  uint32_t crc = 0xFFFFFFFFu;
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t entry = byte;
    for (int bit = 0; bit < 8; ++bit) entry = (entry >> 1) ^ ((entry & 1) * 0xEDB88320u);
    table[byte] = entry;
  }
  for (size_t at = 0; at < count; ++at) crc = (crc >> 8) ^ table[(crc ^ bytes[at]) & 0xFF];
  return ~crc;
}

#if defined(__cplusplus) && __cplusplus >= 202002L
#if __has_include(<mxkit/operands.hpp>)
#include <mxkit/operands.hpp>

/* B for mxkit::matmul. Of a plain or a tiled tensor it has no bytes, which matmul refuses. */
static inline mxkit::PackedView mxkit_export_view(const void *blob,
                                                  const mxkit_export_tensor &tensor) {
  mxkit::PackedView view{};
  view.n = static_cast<size_t>(tensor.rows);
  view.k = static_cast<size_t>(tensor.columns);
  if (tensor.scaling == MXKIT_EXPORT_PLAIN || tensor.scaling == MXKIT_EXPORT_TILED) return view;
  view.bytes = static_cast<const uint8_t *>(blob) + tensor.offset;
  view.scheme.scaling = tensor.scaling == MXKIT_EXPORT_MX      ? mxkit::Scaling::mx
                        : tensor.scaling == MXKIT_EXPORT_NVFP4 ? mxkit::Scaling::nvfp4
                                                               : mxkit::Scaling::tensor;
  view.scheme.format = static_cast<mxkit::Format>(tensor.type);
  if (tensor.block_size != 0) view.scheme.block_size = tensor.block_size;
  view.tensor_scale = tensor.tensor_scale;
  return view;
}
#endif
#endif

#elif MXKIT_EXPORT_TYPES != 1
#error "these headers are of two format versions; export both models with one mxkit"
#endif

#if defined(__has_include)
#if __has_include(<mxkit/mxkit.h>)
#include <mxkit/mxkit.h>
#endif
#endif

#if defined(MXKIT_MXKIT_H) && !defined(MXKIT_EXPORT_OPERAND)
#define MXKIT_EXPORT_OPERAND

/* An entry as mxkit_matmul takes it: packed weights for B, or plain values for A. The result points
 * into the blob and into the entry. mxkit_matmul refuses a tiled tensor and one of another type. */
static inline mxkit_tensor mxkit_export_operand(const void *blob,
                                                const struct mxkit_export_tensor *entry) {
  mxkit_tensor tensor = {
      {MXKIT_E4M3, MXKIT_SCALING_DEFAULT, 0, 0, MXKIT_TAIL, 0, 0, 0, 0, MXKIT_SCALES_DEFAULT},
      NULL, NULL, NULL, NULL, 0};
  tensor.layout.type = (mxkit_type)entry->type;
  tensor.layout.scaling = (mxkit_scaling)entry->scaling;
  tensor.layout.rows = (size_t)entry->rows;
  tensor.layout.columns = (size_t)entry->columns;
  tensor.layout.block_size = entry->block_size;
  tensor.tensor_scale = &entry->tensor_scale;
  if (entry->scaling != MXKIT_EXPORT_PLAIN) tensor.layout.storage = MXKIT_PACKED;
  /* Codes that were copied as they were have no known scale. */
  if (entry->scaling != MXKIT_EXPORT_PLAIN || entry->type >= MXKIT_EXPORT_BF16)
    tensor.data = (const uint8_t *)blob + entry->offset;
  return tensor;
}
#endif

#define WEIGHTS_FORMAT_VERSION 1u
#define WEIGHTS_BYTES 11247u
#define WEIGHTS_CRC32 0xa2d9da71u
#define WEIGHTS_TENSOR_COUNT 7u

static const struct mxkit_export_tensor weights_tensors[WEIGHTS_TENSOR_COUNT] = {
    {"divided.weight", 64u, 1152u, 3u, 64u, MXKIT_EXPORT_NVFP4, MXKIT_EXPORT_E2M1, 16u, 0x1.c0e07p-15f, 0u, 0u, 0u},
    {"multiplied.weight", 1216u, 1152u, 3u, 64u, MXKIT_EXPORT_NVFP4, MXKIT_EXPORT_E2M1, 16u, 0x1.cp-15f, 0u, 0u, 0u},
    {"mxfp4.weight", 2368u, 1088u, 3u, 64u, MXKIT_EXPORT_MX, MXKIT_EXPORT_E2M1, 32u, 0x1p+0f, 0u, 0u, 0u},
    {"mxfp8.weight", 3456u, 2112u, 3u, 64u, MXKIT_EXPORT_MX, MXKIT_EXPORT_E4M3, 32u, 0x1p+0f, 0u, 0u, 0u},
    {"norm.weight", 5568u, 16u, 1u, 8u, MXKIT_EXPORT_PLAIN, MXKIT_EXPORT_BF16, 0u, 0x1p+0f, 0u, 0u, 0u},
    {"tensor.weight", 5632u, 2048u, 3u, 40u, MXKIT_EXPORT_TENSOR, MXKIT_EXPORT_E4M3, 0u, 0x1.333334p-2f, 0u, 0u, 0u},
    {"tiled.weight", 7680u, 2060u, 3u, 64u, MXKIT_EXPORT_TILED, MXKIT_EXPORT_E4M3, 0u, 0x1p+0f, 1u, 64u, 9728u},
};

/* The tensor of that name, or NULL. */
static inline const struct mxkit_export_tensor *weights_find(const char *name) {
  for (size_t index = 0; index < WEIGHTS_TENSOR_COUNT; ++index) {
    const char *own = weights_tensors[index].name;
    size_t at = 0;
    while (own[at] != '\0' && own[at] == name[at]) ++at;
    if (own[at] == name[at]) return &weights_tensors[index];
  }
  return NULL;
}

/* NULL if these are the bytes of weights.bin, or else what is wrong. It reads them all. */
static inline const char *weights_check(const void *blob, size_t size) {
  const uint8_t *bytes = (const uint8_t *)blob;
  if (size < 64 || mxkit_export_word(bytes) != 0x494B584Du ||
      mxkit_export_word(bytes + 4) != 0x53545754u)
    return "this is not a blob from mxkit export";
  if (mxkit_export_word(bytes + 8) != WEIGHTS_FORMAT_VERSION)
    return "the blob has another format version than weights.h";
  if (mxkit_export_word(bytes + 12) != WEIGHTS_CRC32) return "weights.h indexes another blob";
  if (size != WEIGHTS_BYTES) return "the blob is truncated, or too long";
  if (mxkit_export_crc32(bytes + 64, size - 64) != WEIGHTS_CRC32) return "the blob is damaged";
  return NULL;
}

#endif
