/// Weights as a GGUF file, and ggml in memory, hold them.
#pragma once

#include "mxkit/detail/pack/gguf_block.hpp"

namespace mxkit {

/// Weights [n, k] as rows of GGUF blocks. The view owns nothing.
///
/// | Scaling | GGUF type | A block                                                       |
/// |---------|-----------|---------------------------------------------------------------|
/// | `mx`    | MXFP4     | 17 bytes: an e8m0 scale, and then 32 codes of e2m1            |
/// | `nvfp4` | NVFP4     | 36 bytes: four e4m3 scales, and then four runs of 16 of e2m1  |
///
/// The first half of the codes that share a scale is in low nibbles, and the second in high ones.
///
/// A scale byte means the same to ggml and to mxkit up to 0xFE for MXFP4, and up to 0x7E for NVFP4.
/// The others are NaN or negative here, and ggml reads them as 0 or as positive numbers.
struct GgufView {
  const std::uint8_t* blocks = nullptr;
  Scaling scaling = Scaling::mx;
  std::size_t n = 0;
  std::size_t k = 0;       ///< A whole number of blocks.
  std::size_t stride = 0;  ///< Bytes from one row to the next; 0 means no gap.
  float tensor_scale = 1;
};

/// The bytes of a row of `k` weights. It is 0 if GGUF lacks the scaling, or `k` is not whole
/// blocks.
constexpr std::size_t gguf_row_bytes(Scaling scaling, std::size_t k) {
  return detail::gguf_block_of(scaling).row_bytes(k);
}

}  // namespace mxkit
