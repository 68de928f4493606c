/// Per-tensor FP8 with delayed scaling, as in Flax: the scale comes from the maxima of earlier
/// steps.
#pragma once

#include "mxkit/detail/scalar/fp8_cast.hpp"
#include "mxkit/matmul.hpp"
#if MXKIT_DETAIL_RVV
#include "mxkit/detail/rvv/fp8_cast.hpp"
#endif

namespace mxkit {

enum class Genre : std::uint8_t { ocp, nanoo };

constexpr Format genre_format(Genre genre, bool gradient) {
  if (genre == Genre::ocp) return gradient ? Format::e5m2 : Format::e4m3;
  return gradient ? Format::e5m2fnuz : Format::e4m3fnuz;
}

/// One tensor's state before and after a step. A fresh state is scale 1 and a history of zeros.
/// The `next_` pointers may equal the others, to update in place.
struct Fp8State {
  const float* scale = nullptr;
  const float* history = nullptr;  ///< Magnitudes.
  float* next_scale = nullptr;     ///< The scale that this step's codes use.
  float* next_history = nullptr;
  std::size_t history_length = 1024;
};

namespace detail {
constexpr bool is_complete(const Fp8State& state) {
  return state.scale != nullptr && state.history != nullptr && state.next_scale != nullptr &&
         state.next_history != nullptr && state.history_length != 0;
}
}  // namespace detail

/// Casts `values / scale` and advances the state. When the call returns, on any PE, all codes and
/// the next state are ready. `scratch` holds one float a PE.
template <Format F, class Backend = detail::Backend, class In, class Sync = NoSync>
[[nodiscard]] Status fp8_cast(const In* values, std::uint8_t* codes, const MatrixShape& shape,
                              const Fp8State& state, float* scratch, Pe pe = {}, Sync sync = {}) {
  using namespace detail;
  static_assert(supports_per_tensor(F), "mxkit: per-tensor scaling takes an 8-bit format");
  static_assert(supports_value<In>, "mxkit: the input must be mxkit::Bf16, mxkit::Fp16 or float");
  if (!can_meet<Sync>(pe)) return Status::bad_pe;
  if (!is_complete(state) || scratch == nullptr) return Status::bad_option;
  const Status status = check_call(shape, F, pe);
  if (status != Status::ok || shape.rows == 0 || shape.columns == 0) return status;

  float scale = 0;
  with_nearest_even([&] {
    const float recent =
        float_of(span_amax(Backend{}, state.history, state.history_length, std::false_type()));
    scale =
        1 / (recent > 0 && recent <= f32_largest ? largest_value<F> / recent : 1 / *state.scale);
    const MatrixShape rows = joined_rows(with_strides(shape, F), F, 1);
    for_each_piece(rows.rows, rows.columns, 1, rows.columns, pe,
                   [&](size_t row, size_t first, size_t count) {
                     cast_span(Backend{}, values + (row * rows.value_stride) + first, count, scale,
                               reinterpret_cast<Fp8<F>*>(codes + (row * rows.code_stride) + first));
                   });
  });
  const float amax =
      combine_amax(amax_of_share<false>(Backend{}, values, shape, pe), scratch, pe, sync);
  if (pe.index == 0) {
    const size_t last = state.history_length - 1;
    const float wrapped = state.history[0];
    if (last > 1) {
      scatter_bytes(Backend{}, reinterpret_cast<uint8_t*>(state.next_history + 1), 1,
                    reinterpret_cast<const uint8_t*>(state.history + 2),
                    (last - 1) * sizeof(float));
    }
    state.next_history[last] = wrapped;
    state.next_history[0] = amax;
    scalar::store_value(state.next_scale, scale);
  }
  sync();
  return Status::ok;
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

constexpr std::size_t fp8_dot_workspace_floats(std::size_t m, std::size_t n, std::size_t k,
                                               unsigned pe_count = 1) {
  return matmul_workspace_floats({.m = m, .n = n, .k = k}, pe_count);
}

/// Casts both operands and multiplies them under their new scales. `Gradient` gives A alone the
/// genre's gradient format. `d` and `amax_d` are as for `matmul`.
template <Genre G, bool Gradient = false, class Backend = detail::Backend, class In, class D,
          class Sync = NoSync>
[[nodiscard]] Status fp8_dot(const Fp8DotOperand<In>& a, const Fp8DotOperand<In>& b, std::size_t k,
                             D* d, float* amax_d, float* workspace, Pe pe = {}, Sync sync = {}) {
  constexpr Format a_format = genre_format(G, Gradient);
  constexpr Format b_format = genre_format(G, false);
  if (!detail::is_complete(b.state)) return Status::bad_option;
  if (a.rows == 0 || b.rows == 0 || k == 0) return Status::ok;
  Status status =
      fp8_cast<a_format, Backend>(a.values, a.codes, {a.rows, k}, a.state, workspace, pe, sync);
  if (status == Status::ok)
    status =
        fp8_cast<b_format, Backend>(b.values, b.codes, {b.rows, k}, b.state, workspace, pe, sync);
  if (status != Status::ok) return status;
  const MatmulProblem problem{a.rows,
                              b.rows,
                              k,
                              {a.codes, a_format, *a.state.next_scale},
                              {b.codes, b_format, *b.state.next_scale}};
  return matmul<Backend>(problem, nullptr, d, amax_d, workspace, pe, sync);
}

}  // namespace mxkit
