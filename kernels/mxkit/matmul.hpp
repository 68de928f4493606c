/// D = alpha * A * B^T + beta * C + bias on FP8 or block-scaled weights. Every matrix is
/// row-major. Each element of D is summed by one PE in rising k.
#pragma once

#include <utility>

#include "mxkit/detail/matmul/call.hpp"
#include "mxkit/sizes.hpp"

namespace mxkit {

/// Floats to allocate for the workspace of `matmul(a, b, ...)` on so many PEs: at most 48 KiB for
/// each. Only the operands' shapes and schemes are read.
template <detail::Activations A = QuantizedView, detail::Weights B = QuantizedView>
constexpr std::size_t matmul_workspace_floats(const A& a, const B& b, unsigned pe_count = 1) {
  return detail::workspace_floats(detail::sizes_of(a, b), pe_count);
}

/// The size of a workspace that holds all of A as the loops read it. Give it as
/// `MatmulOptions::workspace_floats`, and `matmul` decodes A once and calls `sync` at most three
/// times. It depends on the back end, and is never below `matmul_workspace_floats`.
template <class Backend = detail::Backend, detail::Activations A = QuantizedView,
          detail::Weights B = QuantizedView>
constexpr std::size_t matmul_full_workspace_floats(const A& a, const B& b, unsigned pe_count = 1) {
  return detail::full_workspace_floats<Backend>(a, b, pe_count);
}

/// Multiplies activations by quantised weights.
///
/// - `a`: a `QuantizedView` or a `ValueView` of [m, k]. A non-tail tensor is [k, m].
/// - `b`: a `QuantizedView` or a `PackedView` of [n, k]. A non-tail tensor is [k, n]. Its scheme
///   may differ from A's, but of two block sizes one must divide the other. A tile's
///   width is its block size, and a tile of whole rows goes with any. The PEs that quantised or
///   packed an operand must all have returned.
/// - `c`: [m, n] of D's type, or of `Bf16` under an FP8 D. It may be `d` itself. With beta 0 it is
///   never read and may be null.
/// - `d`: room for [m, n] `Bf16`, `Fp16`, `float` or `Fp8<F>`.
/// - `amax_d`: gets the largest magnitude of the result before it is rounded. It may be null.
/// - `workspace`: room for `matmul_workspace_floats` floats, or for as many more as
///   `options.workspace_floats` says, shared by all PEs.
/// - `pe`, `sync`: the caller, and a barrier across all PEs. Every PE makes the same call.
///
/// When the call returns, on any PE, D and `*amax_d` are ready and the workspace is free. An empty
/// D writes nothing; with k = 0, D is beta * C + bias. Returns `ok`, or:
/// - `bad_pe`: `pe.index` is not below `pe.count`, or several PEs have no `sync`.
/// - `bad_block_size`: an MX block size is not a multiple of 32 up to 1024, or a tile's width is
///   neither a multiple of 32 nor the whole row.
/// - `bad_layout`: the scaling does not have an operand's scale layout, or its packed layout is
///   unknown.
/// - `bad_option`: the operands do not fit each other, the scaling does not have an operand's
///   format or direction, an enumerator is out of range, a needed pointer is null, or
///   `options.workspace_floats` is too few.
/// - `bad_overlap`: D, `*amax_d` or the workspace shares a byte with another buffer, other than a C
///   that is D itself.
/// - `bad_scaling`: an operand has scale bytes, tile scales or an amax, and its scaling has none.
/// - `bad_stride`: a stride is shorter than its row.
template <class Backend = detail::Backend, class D, class Sync = NoSync,
          detail::Activations A = QuantizedView, detail::Weights B = QuantizedView>
[[nodiscard]] Status matmul(const A& a, const B& b, const MatmulOptions& options,
                            const detail::AddendOf<D>* c, D* d, float* amax_d, float* workspace,
                            Pe pe = {}, Sync sync = {}) {
  return detail::multiply<Backend, detail::Linked{}>(a, b, options, c, d, amax_d, workspace, pe,
                                                     sync);
}

/// `matmul` for operands of the schemes `OfA` and `OfB`, which links only their loops and tables.
/// Any other scheme is a `bad_option`.
template <FixedScheme OfA, FixedScheme OfB, class Backend = detail::Backend, class D,
          class Sync = NoSync, detail::Weights B = QuantizedView>
[[nodiscard]] Status matmul(const QuantizedView& a, const B& b, const MatmulOptions& options,
                            const detail::AddendOf<D>* c, D* d, float* amax_d, float* workspace,
                            Pe pe = {}, Sync sync = {}) {
  using namespace detail;
  static_assert(is_scheme(OfA) && is_scheme(OfB), "mxkit: the scaling does not have that Format");
  if (!has_scheme(a.scheme, OfA) || !has_scheme(b.scheme, OfB)) return Status::bad_option;
  return multiply<Backend, linked_for(OfA, OfB)>(a, b, options, c, d, amax_d, workspace, pe, sync);
}

/// `matmul` of plain activations by weights of the scheme `OfB`, which links only their loops.
template <FixedScheme OfB, class Backend = detail::Backend, class In, class D, class Sync = NoSync,
          detail::Weights B = QuantizedView>
[[nodiscard]] Status matmul(const ValueView<In>& a, const B& b, const MatmulOptions& options,
                            const detail::AddendOf<D>* c, D* d, float* amax_d, float* workspace,
                            Pe pe = {}, Sync sync = {}) {
  using namespace detail;
  static_assert(is_scheme(OfB), "mxkit: the scaling does not have that Format");
  if (!has_scheme(b.scheme, OfB)) return Status::bad_option;
  return multiply<Backend, linked_for(OfB, OfB)>(a, b, options, c, d, amax_d, workspace, pe, sync);
}

/// An operand of a `MatmulProblem`, which has its sizes and its scaling.
struct MatmulOperand {
  const std::uint8_t* codes = nullptr;
  Format format = Format::e4m3;
  float tensor_scale = 1;  ///< For NVFP4, `nvfp4_operand_scale(amax)`.
  const std::uint8_t* block_scales = nullptr;
  std::optional<ScaleLayout> scale_layout = std::nullopt;  ///< By default, the quantiser's default.
  bool nontail = false;  ///< Stored [k, m] or [k, n]. Not for NVFP4.
  std::size_t code_stride = 0;
  std::size_t scale_stride = 0;  ///< As in a `QuantizedView`.
};

/// Both operands and the options in one struct. It has cuBLASLt's arguments, but cuBLASLt is
/// column-major: its A, B, m and n are `b`, `a`, `n` and `m` here, and its ldd is `result_stride`.
/// With that swap, both read and write the same bytes, the bias included. Tiles and a
/// larger workspace need the other form of `matmul`.
struct MatmulProblem {
  std::size_t m = 0;
  std::size_t n = 0;
  std::size_t k = 0;
  MatmulOperand a = {};
  MatmulOperand b = {};
  Scaling scaling = Scaling::tensor;
  std::size_t block_size = 32;  ///< For `Scaling::mx`.
  float alpha = 1;
  float beta = 0;
  float scale_c = 1;
  float scale_d = 1;              ///< Applies to an FP8 D only.
  const float* bias = nullptr;    ///< [n], or null.
  std::size_t result_stride = 0;  ///< Elements from one row of C or D to the next; 0 means n.
};

/// Floats to allocate for the workspace of `matmul(problem, ...)` on so many PEs. No pointer in the
/// problem is read.
constexpr std::size_t matmul_workspace_floats(const MatmulProblem& problem, unsigned pe_count = 1) {
  return matmul_workspace_floats(detail::view_of(problem, problem.a, problem.m),
                                 detail::view_of(problem, problem.b, problem.n), pe_count);
}

/// `matmul` of the problem's two operands. The other arguments, the preconditions and the statuses
/// are those above.
template <class Backend = detail::Backend, class D, class Sync = NoSync>
[[nodiscard]] Status matmul(const MatmulProblem& problem, const detail::AddendOf<D>* c, D* d,
                            float* amax_d, float* workspace, Pe pe = {}, Sync sync = {}) {
  const MatmulOptions options{problem.alpha,   problem.beta, problem.scale_c,
                              problem.scale_d, problem.bias, problem.result_stride};
  return matmul<Backend>(detail::view_of(problem, problem.a, problem.m),
                         detail::view_of(problem, problem.b, problem.n), options, c, d, amax_d,
                         workspace, pe, std::move(sync));
}

}  // namespace mxkit
