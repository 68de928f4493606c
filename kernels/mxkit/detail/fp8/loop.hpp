/// The per-tensor cast: a PE's share of the codes, and the next state.
#pragma once

#include "mxkit/detail/checks.hpp"
#include "mxkit/detail/fp8/scalar.hpp"
#include "mxkit/options.hpp"

#define MXKIT_DETAIL_OPERATOR fp8
#include "mxkit/detail/include_backend.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// What this operator needs from a back end.
template <class B, class In, Format F>
concept CastsFp8 =
    MovesBytes<B> && FindsAmax<B, In> && requires(B backend, const In* values, Fp8<F>* codes) {
      // codes[i] = cast(values[i] / scale), as by a true division. It returns what `span_amax`
      // would with `std::false_type`.
      { cast_span(backend, values, /*count=*/1, /*scale=*/1.0F, codes) } -> std::same_as<uint32_t>;
    };

constexpr bool is_complete(const Fp8State& state) {
  return state.scale != nullptr && state.history != nullptr && state.next_scale != nullptr &&
         state.next_history != nullptr && state.history_length != 0;
}

/// What a step reads of a state, and does not update in place.
inline Region old_scale_at(const Fp8State& state) {
  return unless_in_place(array_at(state.scale), array_at(state.next_scale));
}
inline Region old_history_at(const Fp8State& state) {
  return unless_in_place(array_at(state.history, state.history_length),
                         array_at(state.next_history, state.history_length));
}

[[gnu::noinline]] inline Status check_cast_buffers(const void* values, size_t value_bytes,
                                                   const uint8_t* codes, const MatrixShape& shape,
                                                   const Fp8State& state, const float* scratch,
                                                   Pe pe) {
  return check_apart<4>([&]() MXKIT_DETAIL_INLINED {
    return Regions{codes_at(codes, shape, Format::e4m3),
                   array_at(state.next_scale),
                   array_at(state.next_history, state.history_length),
                   array_at(scratch, pe.count),
                   values_at(values, shape, value_bytes),
                   old_scale_at(state),
                   old_history_at(state)};
  });
}

/// Leaves the scale that it used in `scale`.
template <Format F, class Backend, class In, class Sync>
Status cast_and_advance(const In* values, uint8_t* codes, const MatrixShape& shape,
                        const Fp8State& state, float* scratch, Pe pe, Sync& sync, float& scale) {
  static_assert(supports_per_tensor(F), "mxkit: per-tensor scaling takes an FP8 format");
  static_assert(supports_value<In>, "mxkit: the input must be mxkit::Bf16, mxkit::Fp16 or float");
  static_assert(CastsFp8<Backend, In, F>);
  if (!can_sync<Sync>(pe)) return Status::bad_pe;
  if (!is_complete(state) || scratch == nullptr) return Status::bad_option;
  Status status = check_call(shape, F, pe, values, codes);
  if (status != Status::ok || is_empty(shape)) return status;
  status = check_cast_buffers(values, sizeof *values, codes, shape, state, scratch, pe);
  if (status != Status::ok) return status;

  uint32_t mine = 0;
  with_nearest_even([&] {
    const float recent =
        float_of(span_amax(Backend{}, state.history, state.history_length, std::false_type()));
    scale =
        1 / (recent > 0 && recent <= f32_largest ? largest_value<F> / recent : 1 / *state.scale);
    const MatrixShape rows = joined_rows(with_strides(shape, F), F, 1);
    const auto piece = [&](size_t row, size_t first, size_t count) {
      auto* to = reinterpret_cast<Fp8<F>*>(codes + (row * rows.code_stride) + first);
      mine = greater(
          mine, cast_span(Backend{}, values + (row * rows.value_stride) + first, count, scale, to));
    };
    for_each_piece(rows.rows, rows.columns, 1, rows.columns, pe, piece);
  });
  const float amax = combine_amax(mine, scratch, pe, sync);
  if (pe.index == 0) {
    const size_t last = state.history_length - 1;
    const float wrapped = state.history[0];
    if (last > 1) {
      copy_bytes(Backend{}, reinterpret_cast<uint8_t*>(state.next_history + 1), 1,
                 reinterpret_cast<const uint8_t*>(state.history + 2), 1,
                 (last - 1) * sizeof(float));
    }
    state.next_history[last] = wrapped;
    state.next_history[0] = amax;
    scalar::store_value(state.next_scale, scale);
  }
  sync();
  return Status::ok;
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
