/// One call of `matmul`: its checks, and the loop nest with every PE on one workspace.
#pragma once

#include "mxkit/detail/matmul/loop.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// What a call writes, and what it reads besides A and B, with the types of C and D erased.
struct Results {
  const MatmulOptions* options;
  const void* c;
  const void* d;
  size_t c_bytes;
  size_t d_bytes;
  size_t rows;
  size_t bias_rows;
  const float* amax_d;
  const float* workspace;
  size_t workspace_floats;

  [[nodiscard]] MatrixShape shape(size_t n) const { return {rows, n, options->result_stride}; }
};

/// The size of the caller's workspace, or 0 if it is below the `least` that the call needs.
constexpr size_t given_floats(const MatmulOptions& options, size_t least) {
  if (options.workspace_floats == 0) return least;
  const bool serves =
      options.workspace_floats >= least && fits_memory(options.workspace_floats, sizeof(float));
  return serves ? options.workspace_floats : 0;
}

/// For checked operands, and a D that is not empty.
template <class A, class B>
MXKIT_DETAIL_INLINE Status check_results(const A& a, const B& b, const Results& results) {
  const MatmulOptions& options = *results.options;
  const size_t n = lines_of(b);
  if (options.result_stride != 0 && options.result_stride < n) return Status::bad_stride;
  if (has_narrow_sizes && !is_addressable(results.shape(n), results.c_bytes))
    return Status::bad_option;
  if (results.d == nullptr || results.workspace == nullptr || results.workspace_floats == 0 ||
      (options.beta != 0 && results.c == nullptr))
    return Status::bad_option;
  return check_apart<3>([&]() MXKIT_DETAIL_INLINED {
    const Region of_c =
        values_at(options.beta != 0 ? results.c : nullptr, results.shape(n), results.c_bytes);
    const Region of_d = values_at(results.d, results.shape(n), results.d_bytes);
    return Regions{of_d,
                   array_at(results.amax_d),
                   array_at(results.workspace, results.workspace_floats),
                   elements_at(a),
                   scales_at(a),
                   elements_at(b),
                   scales_at(b),
                   array_at(options.bias, results.bias_rows * n),
                   unless_in_place(of_c, of_d)};
  });
}

/// It needs the rounding mode to be nearest.
template <class A, class B, class D>
MXKIT_DETAIL_INLINE Epilogue<D> epilogue_of(const A& a, const B& b, const MatmulOptions& options,
                                            const AddendOf<D>* c, D* d) {
  static_assert(is_value_type<D> || is_fp8<D>,
                "mxkit: D must be Bf16, Fp16, float or Fp8 of an 8-bit format");
  return {.sum_factor = (options.alpha * tensor_scale_of(a)) * tensor_scale_of(b),
          .c = options.beta != 0 ? c : nullptr,
          .c_factor = options.beta * options.scale_c,
          .bias = options.bias,
          .scale_d = options.scale_d,
          .d = d,
          .stride = greater(options.result_stride, lines_of(b))};
}

/// Ends a call: when this returns on any PE, all have finished. `slots` has a float for each PE.
template <class Sync>
void publish_amax(uint32_t mine, float* amax_d, float* slots, Pe pe, Sync& sync) {
  const float largest = combine_amax(mine, slots, pe, sync);
  if (pe.index == 0 && amax_d != nullptr) *amax_d = largest;
  sync();
}

/// It also settles the workspace's size.
template <class A, class B>
[[gnu::noinline]] Status check_matmul(const A& a, const B& b, Pe pe, Results& results,
                                      Sizes& sizes) {
  const Status status = check_operands(a, b, pe);
  if (status != Status::ok || lines_of(a) == 0 || lines_of(b) == 0) return status;
  sizes = sizes_of(a, b);
  results.workspace_floats = given_floats(*results.options, workspace_floats(sizes, pe.count));
  return check_results(a, b, results);
}

template <class Backend, Linked L, class A, class B, class D, class Sync>
Status multiply(const A& a, const B& b, const MatmulOptions& options, const AddendOf<D>* c, D* d,
                float* amax_d, float* workspace, Pe pe, Sync& sync) {
  using P = LinkedOperands<kind_of<A>, L, std::is_same_v<B, PackedView>>;
  static_assert(Multiplies<Backend, D, P>);
  if (!can_sync<Sync>(pe)) return Status::bad_pe;
  Results results{&options, c, d, sizeof *c, sizeof *d, lines_of(a), 1, amax_d, workspace, 0};
  Job<EveryRow> job{.preparer = pe, .sharer = pe};
  const Status status = check_matmul(a, b, pe, results, job.sizes);
  if (status != Status::ok || lines_of(a) == 0 || lines_of(b) == 0) return status;
  job.room = workspace + pe.count;
  job.room_floats = results.workspace_floats - pe.count;

  with_nearest_even([&] {
    const Epilogue<D> epilogue = epilogue_of(a, b, options, c, d);
    const uint32_t amax = run_job<Backend, P>(a, b, job, finisher_of<Backend>(epilogue), sync);
    publish_amax(amax, amax_d, workspace, pe, sync);
  });
  return Status::ok;
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
