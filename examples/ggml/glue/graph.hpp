/// Which of ggml's operations the back end serves, and running a graph of them.
#pragma once

#include <cstdio>

#include "../engine.hpp"
#include "buffer_types.hpp"

namespace mxkit::ggml {

template <class T>
Strided<T> strided(const ggml_tensor& tensor) {
  Strided<T> array{tensor.data, {}, {}};
  std::ranges::copy(tensor.ne, array.sizes.begin());
  std::ranges::copy(tensor.nb, array.strides.begin());
  return array;
}

inline bool computes_nothing(const ggml_tensor& node) {
  return node.op == GGML_OP_NONE || node.op == GGML_OP_RESHAPE || node.op == GGML_OP_VIEW ||
         node.op == GGML_OP_PERMUTE || node.op == GGML_OP_TRANSPOSE;
}

/// Weights that lie in another back end's buffer, or that the graph computes, would have to be
/// packed for every call. ggml also asks about tensors that have no buffer or no data yet.
inline bool serves_weights(const ggml_tensor& weights) {
  const ggml_tensor& owner = owner_of(weights);
  if (!has_4_bits(weights) || ggml_is_empty(&weights) || owner.op != GGML_OP_NONE ||
      weights.nb[0] != ggml_type_size(weights.type))
    return false;
  if (owner.buffer != nullptr && owner.buffer->buft->device != device()) return false;
  const auto packed = PackingBuffer::weights_behind(weights);
  return !packed || !packed->has_disputed_scales();
}

/// Like ggml's CPU back end, this quantises them even if the node asks for more than 8 bits.
inline bool serves_activations(const ggml_tensor& a) {
  return a.type == GGML_TYPE_F32 && a.nb[0] == sizeof(float) &&
         (a.ne[1] == 1 || (a.nb[1] % sizeof(float) == 0 && a.nb[1] >= a.ne[0] * sizeof(float)));
}

inline bool serves(const ggml_tensor& node) {
  if (computes_nothing(node)) return true;
  const bool is_product = node.op == GGML_OP_MUL_MAT || node.op == GGML_OP_MUL_MAT_ID;
  return (is_product || node.op == GGML_OP_GET_ROWS) && node.type == GGML_TYPE_F32 &&
         ggml_is_contiguous(&node) && serves_weights(*node.src[0]) &&
         (!is_product || serves_activations(*node.src[1]));
}

class GraphRunner {
 public:
  Engine engine;

  ggml_status run(ggml_cgraph* graph) {
    quantized_ = nullptr;
    for (int index = 0; index < ggml_graph_n_nodes(graph); ++index) {
      const ggml_tensor& node = *ggml_graph_node(graph, index);
      const bool is_wanted = (node.flags & GGML_TENSOR_FLAG_COMPUTE) != 0 && !ggml_is_empty(&node);
      if (!is_wanted || computes_nothing(node)) continue;
      if (const char* const error = compute(node).error) {
        std::fprintf(stderr, "mxkit: cannot compute '%s': %s\n", node.name, error);
        return GGML_STATUS_FAILED;
      }
    }
    return GGML_STATUS_SUCCESS;
  }

 private:
  Outcome compute(const ggml_tensor& node) {
    std::optional<PackedWeights> packed = PackingBuffer::weights_behind(*node.src[0]);
    if (!packed || !find_in_place(*node.src[0], *packed)) packed = pack_copy(*node.src[0]);
    if (packed->has_disputed_scales())
      return {"its weights have a NaN or negative scale, which only ggml's CPU back end serves"};
    weights_.first_axis = node.src[0]->ne[2];
    auto* const result = static_cast<float*>(node.data);
    if (node.op == GGML_OP_GET_ROWS)
      return engine.look_up(weights_, strided<std::int32_t>(*node.src[1]), result);
    // A layer's query, key and value share their input, and so do its gate and up projections.
    if (std::exchange(quantized_, node.src[1]) != node.src[1]) {
      const Outcome outcome = engine.take_activations(strided<float>(*node.src[1]));
      if (outcome.error != nullptr) return outcome;
    }
    if (node.op == GGML_OP_MUL_MAT) return engine.multiply(weights_, result);
    return engine.multiply_by_id(weights_, strided<std::int32_t>(*node.src[2]), result);
  }

  /// It serves a tensor, and each view whose matrices are whole rows from the start of a panel.
  bool find_in_place(const ggml_tensor& tensor, const PackedWeights& packed) {
    const WeightsShape shape = shape_of(tensor);
    if (shape.k != packed.shape().k || tensor.nb[1] != shape.row_bytes()) return false;
    weights_.matrices.clear();
    const auto blocks = strided<uint8_t>(tensor);
    for (size_t matrix = 0; matrix < shape.matrices; ++matrix) {
      const auto view = packed.rows_at(tensor.view_offs + blocks.offset_of_matrix(matrix), shape.n);
      if (!view) return false;
      weights_.matrices.push_back(*view);
    }
    return true;
  }

  /// The slow way, for any other view.
  PackedWeights pack_copy(const ggml_tensor& tensor) {
    const WeightsShape shape = shape_of(tensor);
    std::vector<uint8_t> with_gaps(ggml_nbytes(&tensor));
    ggml_backend_tensor_get(&tensor, with_gaps.data(), 0, with_gaps.size());
    auto blocks = strided<uint8_t>(tensor);
    blocks.data = with_gaps.data();
    std::vector<uint8_t> dense(shape.gguf_bytes());
    for (size_t row = 0; row < shape.matrices * shape.n; ++row) {
      std::copy_n(blocks.at(row / shape.n, row % shape.n), shape.row_bytes(),
                  &dense[row * shape.row_bytes()]);
    }
    copy_.resize(PackedWeights::memory_bytes(shape));
    const PackedWeights packed(shape, copy_.data());
    packed.write(0, dense.data(), dense.size());
    weights_.matrices.clear();
    for (size_t matrix = 0; matrix < shape.matrices; ++matrix)
      weights_.matrices.push_back(packed.matrix(matrix));
    return packed;
  }

  WeightStack weights_;
  std::vector<uint8_t> copy_;
  const ggml_tensor* quantized_ = nullptr;  ///< The activations that the engine has.
};

}  // namespace mxkit::ggml
