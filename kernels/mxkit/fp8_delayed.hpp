/// Per-tensor FP8 with delayed scaling, as in Flax: the scale comes from the maxima of earlier
/// steps.
#pragma once

#include <utility>

#include "mxkit/detail/fp8/loop.hpp"
#include "mxkit/matmul.hpp"

namespace mxkit {

/// A pair of FP8 formats: OCP's, or the NANOO ones of AMD and Graphcore.
enum class Genre : std::uint8_t { ocp, nanoo };

/// The genre's format for gradients, or for everything else.
constexpr Format genre_format(Genre genre, bool gradient) {
  if (genre == Genre::ocp) return gradient ? Format::e5m2 : Format::e4m3;
  return gradient ? Format::e5m2fnuz : Format::e4m3fnuz;
}

/// Casts `values / scale` to the 8-bit format `F`, with the scale that the state's history gives,
/// and advances the state.
///
/// - `values`: `Bf16`, `Fp16` or `float`, with rows `shape.value_stride` apart.
/// - `codes`: room for `code_bytes(F, shape)` bytes.
/// - `state`: four pointers, none null, and a history of at least one entry.
/// - `scratch`: room for one float a PE, shared by all.
/// - `pe`, `sync`: the caller, and a barrier across all PEs. Every PE makes the same call.
///
/// When the call returns, on any PE, all codes and the next state are ready. An empty tensor writes
/// nothing, not even the state. The status is `ok`, or:
/// - `bad_pe`: `pe.index` is not below `pe.count`, or several PEs have no `sync`.
/// - `bad_option`: a pointer is null, or the history is empty.
/// - `bad_overlap`: an output shares a byte with another buffer, other than a state in place.
/// - `bad_stride`: a stride is shorter than its row.
template <Format F, class Backend = detail::Backend, class In, class Sync = NoSync>
Quantized to_fp8(const In* values, std::uint8_t* codes, const MatrixShape& shape,
                 const Fp8State& state, float* scratch, Pe pe = {}, Sync sync = {}) {
  float scale = 1;
  const Status status =
      detail::cast_and_advance<F, Backend>(values, codes, shape, state, scratch, pe, sync, scale);
  return {status, {codes, nullptr, {Scaling::tensor, F}, shape, scale}};
}

/// `to_fp8`, for callers that need no view. Its arguments, preconditions and statuses are those
/// above.
template <Format F, class Backend = detail::Backend, class In, class Sync = NoSync>
[[nodiscard]] Status fp8_cast(const In* values, std::uint8_t* codes, const MatrixShape& shape,
                              const Fp8State& state, float* scratch, Pe pe = {}, Sync sync = {}) {
  return to_fp8<F, Backend>(values, codes, shape, state, scratch, pe, std::move(sync)).status;
}

/// An operand of `fp8_dot`: [m, k] or [n, k] values without gaps, room for their codes, and its
/// state.
template <class In>
struct Fp8DotOperand {
  const In* values = nullptr;
  std::uint8_t* codes = nullptr;
  std::size_t rows = 0;
  Fp8State state = {};
};

/// Floats to allocate for the workspace of `fp8_dot` on so many PEs.
constexpr std::size_t fp8_dot_workspace_floats(std::size_t m, std::size_t n, std::size_t k,
                                               unsigned pe_count = 1) {
  return matmul_workspace_floats({.m = m, .n = n, .k = k}, pe_count);
}

namespace detail {

template <class In, class D>
[[gnu::noinline]] Status check_dot_buffers(const Fp8DotOperand<In>& a, const Fp8DotOperand<In>& b,
                                           size_t k, const D* d, const float* amax_d,
                                           const float* workspace, Pe pe) {
  return check_apart<9>([&]() MXKIT_DETAIL_INLINED {
    return Regions{array_at(d, a.rows * b.rows),
                   array_at(amax_d),
                   array_at(workspace, fp8_dot_workspace_floats(a.rows, b.rows, k, pe.count)),
                   array_at(a.codes, a.rows * k),
                   array_at(a.state.next_scale),
                   array_at(a.state.next_history, a.state.history_length),
                   array_at(b.codes, b.rows * k),
                   array_at(b.state.next_scale),
                   array_at(b.state.next_history, b.state.history_length),
                   array_at(a.values, a.rows * k),
                   old_scale_at(a.state),
                   old_history_at(a.state),
                   array_at(b.values, b.rows * k),
                   old_scale_at(b.state),
                   old_history_at(b.state)};
  });
}

}  // namespace detail

/// Casts both operands as `to_fp8` does, and multiplies them under their new scales. `Gradient`
/// gives A alone the genre's format for gradients.
///
/// - `a`, `b`: the operands, with `k` columns each.
/// - `d`, `amax_d`: as for `matmul`; D is [a.rows, b.rows].
/// - `workspace`: room for `fp8_dot_workspace_floats` floats, shared by all PEs.
/// - `pe`, `sync`: the caller, and a barrier across all PEs. Every PE makes the same call.
///
/// When the call returns, on any PE, the codes, both next states and D are ready. An empty D writes
/// nothing; with k = 0, D is zeros and the states stay as they are. Returns `ok`, or:
/// - `bad_pe`: `pe.index` is not below `pe.count`, or several PEs have no `sync`.
/// - `bad_option`: a needed pointer is null, or a history is empty.
/// - `bad_overlap`: an output shares a byte with another buffer, other than a state in place.
template <Genre G, bool Gradient = false, class Backend = detail::Backend, class In, class D,
          class Sync = NoSync>
[[nodiscard]] Status fp8_dot(const Fp8DotOperand<In>& a, const Fp8DotOperand<In>& b, std::size_t k,
                             D* d, float* amax_d, float* workspace, Pe pe = {}, Sync sync = {}) {
  static_assert(G == Genre::ocp || G == Genre::nanoo, "mxkit: there is no such Genre");
  if (!detail::is_complete(b.state)) return Status::bad_option;
  if (a.rows == 0 || b.rows == 0) return Status::ok;
  // What the later steps need is checked before the first one writes.
  const MatrixShape b_shape{b.rows, k};
  Status status = detail::check_call(b_shape, genre_format(G, false), pe, b.values, b.codes);
  if (status == Status::ok && k != 0)
    status = detail::check_dot_buffers(a, b, k, d, amax_d, workspace, pe);
  if (status != Status::ok) return status;
  if (d == nullptr) return Status::bad_option;
  const Quantized first = to_fp8<genre_format(G, Gradient), Backend>(a.values, a.codes, {a.rows, k},
                                                                     a.state, workspace, pe, sync);
  if (first.status != Status::ok) return first.status;
  const Quantized second = to_fp8<genre_format(G, false), Backend>(b.values, b.codes, b_shape,
                                                                   b.state, workspace, pe, sync);
  if (second.status != Status::ok) return second.status;
  constexpr FixedScheme of_a{Scaling::tensor, genre_format(G, Gradient)};
  constexpr FixedScheme of_b{Scaling::tensor, genre_format(G, false)};
  return matmul<of_a, of_b, Backend>(first.view, second.view, {}, nullptr, d, amax_d, workspace, pe,
                                     sync);
}

}  // namespace mxkit
