/// Uses the back end through ggml's scheduler, in ways that llama.cpp's programs do not show. It
/// prints what it finds, a line each.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>

#include <cstdio>
#include <numeric>
#include <vector>

int main() {
  ggml_backend_load_all();
  const ggml_backend_ptr ours(ggml_backend_init_by_name("mxkit", nullptr));
  const ggml_backend_ptr cpu(ggml_backend_init_by_name("CPU", nullptr));
  const auto new_context = [] { return ggml_context_ptr(ggml_init({1 << 20, nullptr, true})); };

  const auto model = new_context();
  ggml_tensor* const weights = ggml_new_tensor_2d(model.get(), GGML_TYPE_MXFP4, 64, 40);
  const ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors(model.get(), ours.get()));
  ggml_backend_buffer_set_usage(buffer.get(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  std::vector<unsigned char> written(ggml_nbytes(weights), 0x12);
  std::vector<unsigned char> read(written.size());
  ggml_backend_buffer_clear(buffer.get(), 0x12);
  std::iota(&written[1000], &written[1200], 0);
  ggml_backend_tensor_set(weights, &written[1000], 1000, 200);
  ggml_backend_tensor_get(weights, read.data(), 0, read.size());
  std::printf("weights: %s, %s\n", ggml_backend_buffer_name(buffer.get()),
              read == written ? "as written" : "changed");

  const auto adapter = new_context();
  ggml_new_tensor_2d(adapter.get(), GGML_TYPE_F16, 64, 8);
  const ggml_backend_buffer_ptr beside(ggml_backend_alloc_ctx_tensors_from_buft(
      adapter.get(), ggml_backend_buffer_get_type(buffer.get())));
  std::printf("adapter: %s\n", ggml_backend_buffer_name(beside.get()));

  const auto work = new_context();
  ggml_tensor* const tokens = ggml_new_tensor_2d(work.get(), GGML_TYPE_F32, 64, 4);
  ggml_tensor* const no_ids = ggml_new_tensor_1d(work.get(), GGML_TYPE_I32, 0);
  ggml_set_input(tokens);
  ggml_set_input(no_ids);
  ggml_cgraph* const graph = ggml_new_graph(work.get());
  ggml_tensor* const product =
      ggml_mul_mat(work.get(), weights, ggml_get_rows(work.get(), tokens, no_ids));
  ggml_build_forward_expand(graph, ggml_scale(work.get(), product, 2));
  ggml_backend_t both[] = {ours.get(), cpu.get()};
  const ggml_backend_sched_ptr scheduler(ggml_backend_sched_new(both, nullptr, 2, 64, false, true));
  std::printf("no tokens: status %d\n", ggml_backend_sched_graph_compute(scheduler.get(), graph));
}
