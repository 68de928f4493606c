/// The memory that holds packed weights.
#pragma once

#include <ggml-backend-impl.h>
#include <sys/mman.h>

#include <cstdlib>
#include <memory>

#include "../weights.hpp"

namespace mxkit::ggml {

inline ggml_backend_buffer_type_t packing_type();

inline bool has_4_bits(const ggml_tensor& tensor) {
  return tensor.type == GGML_TYPE_MXFP4 || tensor.type == GGML_TYPE_NVFP4;
}

/// The tensor that owns this one's memory.
inline const ggml_tensor& owner_of(const ggml_tensor& tensor) {
  return tensor.view_src != nullptr ? *tensor.view_src : tensor;
}

inline WeightsShape shape_of(const ggml_tensor& tensor) {
  return {tensor.type == GGML_TYPE_MXFP4 ? Scaling::mx : Scaling::nvfp4,
          static_cast<size_t>(tensor.ne[0]), static_cast<size_t>(tensor.ne[1]),
          static_cast<size_t>(tensor.ne[2] * tensor.ne[3])};
}

/// Whether a tensor that owns its memory would be packed in a `PackingBuffer`.
inline bool is_packable(const ggml_tensor& owner) {
  return has_4_bits(owner) && !ggml_is_empty(&owner) && ggml_is_contiguous(&owner);
}

/// It holds MXFP4 and NVFP4 tensors packed, and all others as they are. It does not count as the
/// host's memory, so ggml reaches it only through these functions, and none of ggml's own code can
/// take packed bytes for blocks.
class PackingBuffer {
 public:
  static constexpr size_t alignment = 64;

  static size_t bytes_for(const ggml_tensor& tensor) {
    return is_packable(tensor) ? PackedWeights::memory_bytes(shape_of(tensor))
                               : ggml_nbytes(&tensor);
  }

  static ggml_backend_buffer_t allocate(size_t size) {
    auto buffer = std::make_unique<PackingBuffer>();
    buffer->memory_.reset(std::aligned_alloc(huge_page, GGML_PAD(size, huge_page)));
    if (buffer->memory_ == nullptr) return nullptr;
    // Each token reads all of the weights, which small pages would slow down.
    madvise(buffer->memory_.get(), size, MADV_HUGEPAGE);
    const ggml_backend_buffer_i functions{
        .free_buffer = [](ggml_backend_buffer_t self) { delete &of(self); },
        .get_base = [](ggml_backend_buffer_t self) { return of(self).memory_.get(); },
        .init_tensor = init_tensor,
        .memset_tensor = fill,
        .set_tensor = write,
        .get_tensor = read,
        .clear = clear,
        .reset = [](ggml_backend_buffer_t self) { of(self).packed_.clear(); }};
    return ggml_backend_buffer_init(packing_type(), functions, buffer.release(), size);
  }

  /// The packed weights that a tensor is, or is a view of.
  static std::optional<PackedWeights> weights_behind(const ggml_tensor& tensor) {
    const ggml_tensor& owner = owner_of(tensor);
    if (owner.data == nullptr || owner.buffer == nullptr || owner.buffer->buft != packing_type() ||
        !is_packable(owner))
      return std::nullopt;
    return PackedWeights(shape_of(owner), owner.data);
  }

 private:
  static constexpr size_t huge_page = size_t{2} << 20;

  static PackingBuffer& of(ggml_backend_buffer_t buffer) {
    return *static_cast<PackingBuffer*>(buffer->context);
  }

  static ggml_status init_tensor(ggml_backend_buffer_t buffer, ggml_tensor* tensor) {
    if (tensor->view_src == nullptr && is_packable(*tensor))
      of(buffer).packed_.emplace_back(shape_of(*tensor), tensor->data).reset();
    return GGML_STATUS_SUCCESS;
  }

  static void fill(ggml_backend_buffer_t, ggml_tensor* tensor, uint8_t value, size_t offset,
                   size_t size) {
    if (const auto weights = weights_behind(*tensor))
      return weights->fill(tensor->view_offs + offset, value, size);
    std::memset(static_cast<char*>(tensor->data) + offset, value, size);
  }

  static void write(ggml_backend_buffer_t, ggml_tensor* tensor, const void* from, size_t offset,
                    size_t size) {
    if (const auto weights = weights_behind(*tensor))
      return weights->write(tensor->view_offs + offset, from, size);
    std::memcpy(static_cast<char*>(tensor->data) + offset, from, size);
  }

  static void read(ggml_backend_buffer_t, const ggml_tensor* tensor, void* to, size_t offset,
                   size_t size) {
    if (const auto weights = weights_behind(*tensor))
      return weights->read(tensor->view_offs + offset, to, size);
    std::memcpy(to, static_cast<const char*>(tensor->data) + offset, size);
  }

  static void clear(ggml_backend_buffer_t buffer, uint8_t value) {
    std::memset(of(buffer).memory_.get(), value, buffer->size);
    for (const PackedWeights& weights : of(buffer).packed_)
      weights.fill(0, value, weights.shape().gguf_bytes());
  }

  std::unique_ptr<void, decltype(&std::free)> memory_{nullptr, std::free};
  std::vector<PackedWeights> packed_;
};

}  // namespace mxkit::ggml
