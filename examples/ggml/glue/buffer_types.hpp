/// Which memory each of ggml's requests gets. Only a list of tensors that has 4-bit weights gets a
/// `PackingBuffer`. Others get the CPU's own memory, which the CPU then reads without a copy: a
/// graph's results, for example, or an adapter that llama.cpp puts beside the weights.
#pragma once

#include "buffer.hpp"
#include "device.hpp"

namespace mxkit::ggml {

/// With these functions alone, ggml lays out a list of tensors by itself.
inline constexpr ggml_backend_buffer_type_i packing_functions{
    .get_name = [](auto) -> const char* { return name; },
    .alloc_buffer = [](auto, size_t size) { return PackingBuffer::allocate(size); },
    .get_alignment = [](auto) { return PackingBuffer::alignment; },
    .get_alloc_size = [](auto,
                         const ggml_tensor* tensor) { return PackingBuffer::bytes_for(*tensor); }};

inline ggml_backend_buffer_type_t type_for(ggml_tensor** tensors, int count) {
  static ggml_backend_buffer_type always_packing{packing_functions, device()};
  const bool has_weights = std::any_of(tensors, tensors + count,
                                       [](const ggml_tensor* each) { return is_packable(*each); });
  return has_weights ? &always_packing : ggml_backend_cpu_buffer_type();
}

inline ggml_backend_buffer_type choosing_for_lists(ggml_backend_buffer_type_i functions) {
  functions.alloc_buffer_n = [](auto, ggml_tensor** tensors, int count) {
    return ggml_backend_buft_alloc_buffer_n(type_for(tensors, count), tensors, count);
  };
  functions.get_alloc_size_n = [](auto, ggml_tensor** tensors, int count) {
    return ggml_backend_buft_get_alloc_size_n(type_for(tensors, count), tensors, count);
  };
  return {functions, device()};
}

/// The type that every `PackingBuffer` has.
inline ggml_backend_buffer_type_t packing_type() {
  static ggml_backend_buffer_type type = choosing_for_lists(packing_functions);
  return &type;
}

/// The type that ggml asks the device for.
inline ggml_backend_buffer_type_t device_buffer_type() {
  static ggml_backend_buffer_type type = choosing_for_lists(
      {.get_name = packing_functions.get_name,
       .alloc_buffer =
           [](auto, size_t size) {
             return ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
           },
       .get_alignment = packing_functions.get_alignment,
       // ggml aborts if a back end's results take no memory at all. Only a product's may be padded.
       .get_alloc_size =
           [](auto, const ggml_tensor* tensor) {
             const bool is_product =
                 tensor->op == GGML_OP_MUL_MAT || tensor->op == GGML_OP_MUL_MAT_ID;
             return std::max(ggml_nbytes(tensor), size_t{is_product ? 1U : 0U});
           },
       .is_host = [](auto) { return true; }});
  return &type;
}

}  // namespace mxkit::ggml
