/// A Llama-style model in an export's blob, by the names that Hugging Face gives its tensors.
#pragma once

#include <algorithm>
#include <bit>

#include "mxkit/matmul.hpp"
#include "mxkit/platform.hpp"
#include "weights.h"

namespace llm {

[[noreturn]] inline void fail(const char* problem, const char* detail = "") {
  for (const char* part : {"llm: ", problem, detail, "\n"}) mxkit::platform::print(part);
  mxkit::platform::exit(2);
}

inline const mxkit_export_tensor& tensor(const char* name) {
  const mxkit_export_tensor* found = weights_find(name);
  if (found == nullptr) fail("the export has no ", name);
  return *found;
}

/// `model.layers.LAYER.PART.weight`, for up to 1000 layers.
inline const mxkit_export_tensor& tensor(std::size_t layer, const char* part) {
  char name[96] = {};
  char* end = name;
  const auto append = [&end](const char* text) {
    while (*text != '\0') *end++ = *text++;
  };
  append("model.layers.");
  for (const std::size_t place : {100, 10, 1}) {
    if (layer >= place || place == 1) *end++ = static_cast<char>('0' + (layer / place % 10));
  }
  for (const char* text : {".", part, ".weight"}) append(text);
  return tensor(name);
}

struct Model {
  const std::uint8_t* blob;
  std::size_t layers;
  std::size_t heads;
  float epsilon;
  const mxkit_export_tensor& embedding = tensor("model.embed_tokens.weight");
  const mxkit_export_tensor& classifier =
      weights_find("lm_head.weight") != nullptr ? tensor("lm_head.weight") : embedding;
  std::size_t hidden = embedding.columns;
  std::size_t query_size = tensor(0, "self_attn.q_proj").rows;
  std::size_t key_size = tensor(0, "self_attn.k_proj").rows;
  std::size_t head_size = query_size / heads;
  std::size_t inner = tensor(0, "mlp.up_proj").rows;

  [[nodiscard]] std::size_t floats_in_a_step() const {
    const std::size_t in_a_layer = (4 * hidden) + (2 * query_size) + (2 * key_size) + (3 * inner);
    return (layers * in_a_layer) + hidden + classifier.rows;
  }

  [[nodiscard]] std::size_t workspace_floats(unsigned pe_count) const {
    std::size_t most = 0;
    for (const mxkit_export_tensor& each : weights_tensors) {
      const mxkit::PackedView matrix = mxkit_export_view(blob, each);
      const mxkit::ValueView<float> row{nullptr, {1, matrix.k}};
      if (matrix.bytes != nullptr)
        most = std::max(most, mxkit::matmul_workspace_floats(row, matrix, pe_count));
    }
    return most;
  }

  /// One element of a tensor that was left as floats.
  [[nodiscard]] float value(const mxkit_export_tensor& plain, std::size_t index) const {
    const std::uint8_t* bytes = blob + plain.offset;
    if (plain.type == MXKIT_EXPORT_FP32) return reinterpret_cast<const float*>(bytes)[index];
    const std::uint32_t bits = reinterpret_cast<const std::uint16_t*>(bytes)[index];
    if (plain.type == MXKIT_EXPORT_BF16) return std::bit_cast<float>(bits << 16);
    return std::bit_cast<float>((bits >> 15 << 31) | ((bits & 0x7FFF) << 13)) * 0x1p112F;
  }
};

}  // namespace llm
