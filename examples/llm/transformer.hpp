/// The forward pass, one word at a time. Every PE runs it, and does a share of each step.
#pragma once

#include <utility>

#include "model.hpp"
#include "mxkit/dequantize.hpp"
#include "mxkit/unpack.hpp"

namespace llm {

/// Shared by all PEs.
struct Memory {
  const float* rotations;  ///< For each position, half a head of cosines and as many sines.
  float* activations;      ///< Each product's input and result, in order, for the latest word.
  std::uint8_t* codes;     ///< A row of the embedding, with its `scales`.
  std::uint8_t* scales;
  float* residual;
  float* keys;  ///< [layer, position, key], as `values` is.
  float* values;
  float* attention;  ///< For each head, its query and a score for each position.
  float* workspace;
  std::size_t positions;
};

/// There is no libm on bare metal.
inline float exponential(float x) {
  x = std::clamp(x, -87.0F, 87.0F);
  const int twos = static_cast<int>((x * 1.442695F) + (x < 0 ? -0.5F : 0.5F));
  const auto rest = static_cast<float>(x - (twos * 0.6931471805599453));
  float series = 1;
  for (int term = 7; term > 0; --term) series = 1 + (series * rest / static_cast<float>(term));
  return series * std::bit_cast<float>((twos + 127) << 23);
}

template <class Sync>
class Transformer {
 public:
  Transformer(const Model& model, const Memory& memory, mxkit::Pe pe, Sync sync)
      : model_(model), memory_(memory), pe_(pe), sync_(sync) {}

  void read(std::size_t word, std::size_t position) {
    next_ = memory_.activations;
    embed(static_cast<std::uint32_t>(word));
    for (std::size_t layer = 0; layer < model_.layers; ++layer) {
      const float* x = normalized(tensor(layer, "input_layernorm"));
      const float* query = product(x, tensor(layer, "self_attn.q_proj"));
      const float* key = product(x, tensor(layer, "self_attn.k_proj"));
      const float* value = product(x, tensor(layer, "self_attn.v_proj"));
      add(product(attended(query, key, value, layer, position), tensor(layer, "self_attn.o_proj")));

      x = normalized(tensor(layer, "post_attention_layernorm"));
      const float* gate = product(x, tensor(layer, "mlp.gate_proj"));
      const float* up = product(x, tensor(layer, "mlp.up_proj"));
      float* mixed = take(model_.inner);
      share(model_.inner,
            [&](std::size_t i) { mixed[i] = gate[i] / (1 + exponential(-gate[i])) * up[i]; });
      add(product(mixed, tensor(layer, "mlp.down_proj")));
    }
  }

  /// To follow the word that was read last. Every PE gets that word.
  std::int32_t likeliest_word() {
    const float* logits = product(normalized(tensor("model.norm.weight")), model_.classifier);
    const float* best = std::max_element(logits, logits + model_.classifier.rows);
    return static_cast<std::int32_t>(best - logits);
  }

 private:
  float* take(std::size_t count) { return std::exchange(next_, next_ + count); }

  void embed(std::uint32_t word) const {
    const mxkit::Quantized row = mxkit::unpack(mxkit_export_view(model_.blob, model_.embedding),
                                               {&word, 1}, memory_.codes, memory_.scales, 0, pe_);
    sync_();
    if (row.status != mxkit::Status::ok ||
        mxkit::dequantize(row.view, memory_.residual, 0, pe_) != mxkit::Status::ok) {
      fail("the embedding is not quantised in blocks");
    }
    sync_();
  }

  /// Calls `work` for each index on one PE, and waits until all are done.
  template <class Work>
  void share(std::size_t count, const Work& work) const {
    const auto start = [&](unsigned pe) { return count * pe / pe_.count; };
    for (std::size_t i = start(pe_.index); i < start(pe_.index + 1); ++i) work(i);
    sync_();
  }

  const float* product(const float* x, const mxkit_export_tensor& weights) {
    const mxkit::PackedView matrix = mxkit_export_view(model_.blob, weights);
    const mxkit::ValueView row{x, mxkit::MatrixShape{1, matrix.k}};
    float* y = take(matrix.n);
    const mxkit::Status status =
        mxkit::matmul(row, matrix, {}, nullptr, y, nullptr, memory_.workspace, pe_, sync_);
    if (status != mxkit::Status::ok) fail("the kernels do not take ", weights.name);
    return y;
  }

  void add(const float* x) const {
    share(model_.hidden, [&](std::size_t i) { memory_.residual[i] += x[i]; });
  }

  const float* normalized(const mxkit_export_tensor& gains) {
    const float* x = memory_.residual;
    const float mean_square = dot(x, x, model_.hidden) / static_cast<float>(model_.hidden);
    const float factor = 1 / __builtin_sqrtf(mean_square + model_.epsilon);
    float* y = take(model_.hidden);
    share(model_.hidden, [&](std::size_t i) { y[i] = x[i] * factor * model_.value(gains, i); });
    return y;
  }

  static float dot(const float* a, const float* b, std::size_t count) {
    float sum = 0;
    for (std::size_t i = 0; i < count; ++i) sum += a[i] * b[i];
    return sum;
  }

  void rotate(const float* head, float* to, std::size_t position) const {
    const std::size_t half = model_.head_size / 2;
    const float* cosines = memory_.rotations + (position * model_.head_size);
    const float* sines = cosines + half;
    for (std::size_t i = 0; i < half; ++i) {
      to[i] = (head[i] * cosines[i]) - (head[half + i] * sines[i]);
      to[half + i] = (head[half + i] * cosines[i]) + (head[i] * sines[i]);
    }
  }

  const float* attended(const float* query, const float* key, const float* value, std::size_t layer,
                        std::size_t position) {
    const std::size_t size = model_.head_size;
    const std::size_t key_heads = model_.key_size / size;
    const auto cached = [&](std::size_t at, std::size_t key_head) {
      return (((layer * memory_.positions) + at) * model_.key_size) + (key_head * size);
    };
    share(key_heads, [&](std::size_t head) {
      rotate(key + (head * size), memory_.keys + cached(position, head), position);
      std::copy_n(value + (head * size), size, memory_.values + cached(position, head));
    });
    float* result = take(model_.query_size);
    share(model_.heads, [&](std::size_t head) {
      const std::size_t key_head = head * key_heads / model_.heads;
      float* rotated = memory_.attention + (head * (size + memory_.positions));
      float* scores = rotated + size;
      rotate(query + (head * size), rotated, position);
      for (std::size_t at = 0; at <= position; ++at) {
        scores[at] = dot(rotated, memory_.keys + cached(at, key_head), size) /
                     __builtin_sqrtf(static_cast<float>(size));
      }
      const float highest = *std::max_element(scores, scores + position + 1);
      float total = 0;
      for (std::size_t at = 0; at <= position; ++at)
        total += scores[at] = exponential(scores[at] - highest);
      for (std::size_t i = 0; i < size; ++i) {
        float sum = 0;
        for (std::size_t at = 0; at <= position; ++at)
          sum += scores[at] * memory_.values[cached(at, key_head) + i];
        result[(head * size) + i] = sum / total;
      }
    });
    return result;
  }

  const Model& model_;
  const Memory& memory_;
  mxkit::Pe pe_;
  Sync sync_;
  float* next_ = nullptr;
};

}  // namespace llm
