/// Times single operations in ggml, on its CPU back end and on ours, in turns and on one thread. It
/// prints a line of JSON for each, with the nanoseconds of both sides in each round.
#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpp.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <functional>
#include <mxkit/mx_quantize.hpp>
#include <random>
#include <string>
#include <vector>

namespace {

using Work = std::function<void()>;

[[noreturn]] void fail(const char* message) {
  std::fprintf(stderr, "%s\n", message);
  std::exit(2);
}

/// The mean over as many calls as take 20 ms, after one that warms the caches.
double nanoseconds_of(const Work& work) {
  using Clock = std::chrono::steady_clock;
  work();
  const auto start = Clock::now();
  for (int calls = 1;; ++calls) {
    work();
    const std::chrono::duration<double, std::nano> spent = Clock::now() - start;
    if (spent.count() > 20e6) return spent.count() / calls;
  }
}

void compare(const char* name, size_t units, const Work& theirs, const Work& ours) {
  std::printf(R"({"name": "%s", "units": %zu, "rounds": [)", name, units);
  for (int round = 0; round < 15; ++round) {
    const double of_theirs = nanoseconds_of(theirs);
    std::printf("%s[%f, %f]", round == 0 ? "" : ", ", of_theirs, nanoseconds_of(ours));
  }
  std::puts("]}");
}

std::vector<float> normal_values(size_t count) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(0, 0.05F);
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return normal(random); });
  return values;
}

/// 64 different rows, repeated.
std::vector<uint8_t> blocks_of(ggml_type type, size_t n, size_t k) {
  std::vector<uint8_t> blocks(n * ggml_row_size(type, k));
  const size_t made =
      ggml_quantize_chunk(type, normal_values(64 * k).data(), blocks.data(), 0, 64, k, nullptr);
  for (size_t at = made; at < blocks.size(); ++at) blocks[at] = blocks[at - made];
  return blocks;
}

template <class Function>
Function function_of(ggml_backend_dev_t device, const char* name) {
  return reinterpret_cast<Function>(
      ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), name));
}

/// `MUL_MAT` of fp32 activations, so each side's time includes quantising them.
class Product {
 public:
  Product(const char* device_name, ggml_type type, size_t m, size_t n, size_t k) {
    ggml_backend_dev_t device = ggml_backend_dev_by_name(device_name);
    if (device == nullptr) fail("a back end is not loaded");
    backend_.reset(ggml_backend_dev_init(device, nullptr));
    function_of<ggml_backend_set_n_threads_t>(device, "ggml_backend_set_n_threads")(backend_.get(),
                                                                                    1);
    weights_ = ggml_new_tensor_2d(of_weights_.get(), type, k, n);
    ggml_tensor* const a = ggml_new_tensor_2d(of_rest_.get(), GGML_TYPE_F32, k, m);
    result_ = ggml_mul_mat(of_rest_.get(), weights_, a);
    buffers_[0].reset(
        ggml_backend_alloc_ctx_tensors_from_buft(of_weights_.get(), best_for(device)));
    buffers_[1].reset(ggml_backend_alloc_ctx_tensors(of_rest_.get(), backend_.get()));
    ggml_backend_tensor_set(weights_, blocks_of(type, n, k).data(), 0, ggml_nbytes(weights_));
    ggml_backend_tensor_set(a, normal_values(m * k).data(), 0, ggml_nbytes(a));
    graph_ = ggml_new_graph(of_rest_.get());
    ggml_build_forward_expand(graph_, result_);
  }

  void operator()() const {
    if (ggml_backend_graph_compute(backend_.get(), graph_) != GGML_STATUS_SUCCESS)
      fail("a product failed");
  }

  [[nodiscard]] bool is_repacked() const {
    return std::strstr(ggml_backend_buffer_name(weights_->buffer), "REPACK") != nullptr;
  }

  /// The least that any kernel must do: load each byte of the weights once.
  void read_weights() const {
    using Line = long long __attribute__((vector_size(32)));
    const auto* const lines = static_cast<const volatile Line*>(weights_->data);
    const size_t count = ggml_nbytes(weights_) / sizeof(Line);
    for (size_t index = 0; index < count; ++index) [[maybe_unused]]
      const Line line = lines[index];
  }

 private:
  static ggml_context* new_context() {
    return ggml_init({(8 * ggml_tensor_overhead()) + ggml_graph_overhead(), nullptr, true});
  }

  /// As llama.cpp chooses: a buffer that repacks the weights, if the device has one for them.
  ggml_backend_buffer_type_t best_for(ggml_backend_dev_t device) const {
    const auto extras =
        function_of<ggml_backend_dev_get_extra_bufts_t>(device, "ggml_backend_dev_get_extra_bufts");
    for (auto* each = extras != nullptr ? extras(device) : nullptr;
         each != nullptr && *each != nullptr; ++each) {
      const ggml_backend_buffer_ptr trial(ggml_backend_buft_alloc_buffer(*each, 0));
      weights_->buffer = trial.get();
      const bool serves = ggml_backend_dev_supports_op(device, result_);
      weights_->buffer = nullptr;
      if (serves) return *each;
    }
    return ggml_backend_dev_buffer_type(device);
  }

  ggml_backend_ptr backend_;
  ggml_context_ptr of_weights_{new_context()};
  ggml_context_ptr of_rest_{new_context()};
  ggml_backend_buffer_ptr buffers_[2];
  ggml_tensor* weights_;
  ggml_tensor* result_;
  ggml_cgraph* graph_;
};

void compare_products(const char* name, ggml_type type, size_t m, size_t n, size_t k) {
  const Product theirs("CPU", type, m, n, k);
  const Product ours("mxkit", type, m, n, k);
  if (type == GGML_TYPE_MXFP4 && !theirs.is_repacked()) fail("ggml did not repack MXFP4");
  const std::string sizes = std::to_string(m) + "x" + std::to_string(n) + "x" + std::to_string(k);
  compare((name + (" product, " + sizes)).c_str(), m * n * k, std::cref(theirs), std::cref(ours));
}

void compare_quantizers() {
  constexpr mxkit::MatrixShape shape{.rows = 64, .columns = 1024};
  const std::vector<float> values = normal_values(shape.rows * shape.columns);
  std::vector<uint8_t> codes(values.size());
  std::vector<uint8_t> scales(mxkit::mx_scale_bytes(shape));
  const auto theirs = [&] {
    ggml_quantize_chunk(GGML_TYPE_MXFP4, values.data(), codes.data(), 0, shape.rows, shape.columns,
                        nullptr);
  };
  const auto ours = [&] {
    if (mxkit::mx_quantize_tail<mxkit::Format::e2m1>(values.data(), codes.data(), scales.data(),
                                                     shape) != mxkit::Status::ok)
      fail("the quantiser failed");
  };
  compare("Quantising fp32 to MXFP4, 64x1024", values.size(), theirs, ours);
}

}  // namespace

int main() {
  ggml_backend_load_all();
  for (const size_t m : {1, 2, 32}) compare_products("MXFP4", GGML_TYPE_MXFP4, m, 512, 1024);
  for (const size_t m : {1, 32}) compare_products("NVFP4", GGML_TYPE_NVFP4, m, 512, 1024);
  compare_quantizers();
  constexpr size_t n = 4096;
  constexpr size_t k = 14336;
  compare_products("MXFP4", GGML_TYPE_MXFP4, 1, n, k);
  const Product large("mxkit", GGML_TYPE_MXFP4, 1, n, k);
  compare("reading", n * k, [&] { large.read_weights(); }, std::cref(large));
}
