/// The tables of functions that ggml calls. As an *accelerator*, the back end is
/// offered each weight and each operation before the CPU is.
#include "device.hpp"

#include <string_view>

#include "graph.hpp"

namespace mxkit::ggml {
namespace {

static_assert(uses_rvv || uses_avx2, "build this file for rv64gcv or for x86-64-v3");
constexpr const char* description =
    uses_rvv ? "MXFP4 and NVFP4 kernels for RVV" : "MXFP4 and NVFP4 kernels for AVX2";

GraphRunner& runner_of(ggml_backend_t backend) {
  return *static_cast<GraphRunner*>(backend->context);
}

void set_threads(ggml_backend_t backend, int count) {
  runner_of(backend).engine.set_threads(count);
}

ggml_backend_t new_backend(ggml_backend_dev_t, const char*) {
  static ggml_guid guid = {0x6D, 0x78, 0x6B, 0x69, 0x74, 0x2A, 0x4E, 0x91,
                           0xB3, 0x07, 0x5C, 0xE8, 0x1F, 0xA4, 0x62, 0xD9};
  const ggml_backend_i functions{
      .get_name = [](auto) -> const char* { return name; },
      .free =
          [](ggml_backend_t self) {
            delete &runner_of(self);
            delete self;
          },
      .graph_compute = [](ggml_backend_t self,
                          ggml_cgraph* graph) { return runner_of(self).run(graph); }};
  auto* const backend = new ggml_backend{&guid, functions, device(), new GraphRunner};
  set_threads(backend, GGML_DEFAULT_N_THREADS);
  return backend;
}

void describe_device(ggml_backend_dev_t, ggml_backend_dev_props* properties) {
  *properties = {.name = name,
                 .description = description,
                 .type = GGML_BACKEND_DEVICE_TYPE_ACCEL,
                 .caps = {.mmap_support = true}};
}

void* function_named(ggml_backend_reg_t, const char* wanted) {
  const bool is_known = std::string_view(wanted) == "ggml_backend_set_n_threads";
  return is_known ? reinterpret_cast<void*>(set_threads) : nullptr;
}

}  // namespace

ggml_backend_dev_t device() {
  static ggml_backend_device described{
      .iface = {.get_name = [](auto) -> const char* { return name; },
                .get_description = [](auto) { return description; },
                .get_memory = [](auto, size_t* free, size_t* total) { *free = *total = 0; },
                .get_type = [](auto) { return GGML_BACKEND_DEVICE_TYPE_ACCEL; },
                .get_props = describe_device,
                .init_backend = new_backend,
                .get_buffer_type = [](auto) { return device_buffer_type(); },
                .supports_op = [](auto, const ggml_tensor* node) { return serves(*node); },
                .supports_buft =
                    [](auto, ggml_backend_buffer_type_t type) {
                      return type == packing_type() || ggml_backend_buft_is_host(type);
                    }},
      .reg = registration()};
  return &described;
}

ggml_backend_reg_t registration() {
  static ggml_backend_reg registered{.api_version = GGML_BACKEND_API_VERSION,
                                     .iface = {.get_name = [](auto) -> const char* { return name; },
                                               .get_device_count = [](auto) -> size_t { return 1; },
                                               .get_device = [](auto, size_t) { return device(); },
                                               .get_proc_address = function_named}};
  return &registered;
}

}  // namespace mxkit::ggml
