/// The matrix multiplies of a mixture of experts, in one call. Each group of A's rows is multiplied
/// by its own expert, and gives the bytes that `matmul` would.
#pragma once

#include "mxkit/detail/matmul/grouped.hpp"
#include "mxkit/sizes.hpp"

namespace mxkit {

/// Floats to allocate for the workspace of `grouped_matmul` on so many PEs: at most 48 KiB for
/// each. Only the shapes and schemes of A and of any one expert are read, so the size does not
/// depend on the routing.
template <detail::Activations A = QuantizedView, detail::Weights B = QuantizedView>
constexpr std::size_t grouped_matmul_workspace_floats(const A& a, const B& expert,
                                                      unsigned pe_count = 1) {
  return detail::grouped_workspace_floats(detail::sizes_of(a, expert), pe_count);
}

/// For each position i in group g, D[d_rows[i]] = alpha * A[a_rows[i]] * experts[g]^T +
/// beta * C[d_rows[i]] + bias[g].
///
/// - `experts`: `groups.count` views of [n, k], each with its own scales. All have one shape,
///   scaling, format and block size. The view of an expert whose group is empty is not read, so its
///   weights need not be loaded.
/// - `options`: as for `matmul`, but the bias is [groups.count, n].
/// - `c`, `d`: a row for each position, or `groups.d_row_count` rows with a list. A row that the
///   list does not name is left as it is.
/// - `amax_d`: covers every row that is written, and gets 0 if none is. It may be null.
/// - `workspace`: room for `grouped_matmul_workspace_floats` floats, shared by all PEs.
///
/// It calls `sync` twice, however many experts there are. The other arguments and the statuses are
/// those of `matmul`. These are a `bad_option` too: ends that fall; without `a_rows`, a last end
/// that is not A's number of rows; a listed row that its matrix lacks; a row that `d_rows` names
/// twice; and experts that differ.
template <class Backend = detail::Backend, class D, class Sync = NoSync,
          detail::Activations A = QuantizedView, detail::Weights B>
[[nodiscard]] Status grouped_matmul(const A& a, const B* experts, const Groups& groups,
                                    const MatmulOptions& options, const detail::AddendOf<D>* c,
                                    D* d, float* amax_d, float* workspace, Pe pe = {},
                                    Sync sync = {}) {
  return detail::multiply_groups<Backend, detail::Linked{}>(
      a, detail::ExpertViews<B>{experts}, groups, options, c, d, amax_d, workspace, pe, sync);
}

/// `grouped_matmul` for operands of the schemes `OfA` and `OfB`, which links only their loops and
/// tables. Any other scheme is a `bad_option`.
template <FixedScheme OfA, FixedScheme OfB, class Backend = detail::Backend, class D,
          class Sync = NoSync, detail::Weights B>
[[nodiscard]] Status grouped_matmul(const QuantizedView& a, const B* experts, const Groups& groups,
                                    const MatmulOptions& options, const detail::AddendOf<D>* c,
                                    D* d, float* amax_d, float* workspace, Pe pe = {},
                                    Sync sync = {}) {
  return detail::multiply_fixed_groups<Backend, OfA, OfB>(
      a, detail::ExpertViews<B>{experts}, groups, options, c, d, amax_d, workspace, pe, sync);
}

}  // namespace mxkit
