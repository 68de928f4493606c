/// Dynamic MX quantisation: values in, element codes and one E8M0 scale a block out.
#pragma once

#include "mxkit/detail/mx/loop.hpp"
#include "mxkit/sizes.hpp"

namespace mxkit {

/// Quantises `values` to the format `F`, under the scale rule `R` and the rounding `M`. A pairing
/// that `supports_mx` denies does not compile. `Convert` replaces the conversion of elements.
///
/// - `values`: `Bf16`, `Fp16` or `float`, with rows `shape.value_stride` apart.
/// - `codes`: room for `code_bytes(F, shape)` bytes.
/// - `scales`: room for `mx_scale_bytes(shape, options)` bytes. Padding is written as 0.
/// - `shape`: a `MatrixShape` for blocks along the rows, or a `NonTailShape`.
/// - `pe`: the caller. Every PE makes the same call, writes its own share, and does not wait; the
///   view is whole once all have returned.
///
/// An empty tensor writes nothing. The status is `ok`, or:
/// - `bad_block_size`: `options.block_size` is not a multiple of 32 up to 1024.
/// - `bad_layout`: `options.scale_layout` is `padded`, or out of range.
/// - `bad_option`: another option is out of range, or a buffer is null.
/// - `bad_overlap`: two of the buffers share a byte.
/// - `bad_pe`: `pe.index` is not below `pe.count`.
/// - `bad_stride`: a stride is shorter than its row.
template <Format F, Rule R = Rule::ocp, Round M = Round::rint, class Convert = DefaultConvert,
          class Backend = detail::Backend, class In, class Shape = MatrixShape>
Quantized to_mx(const In* values, std::uint8_t* codes, std::uint8_t* scales, const Shape& shape,
                const MxOptions& options = {}, Pe pe = {}) {
  using Recipe = detail::MxRecipe<In, F, R, M, Convert>;
  return {detail::mx_quantize<Backend, Recipe>(values, codes, scales, shape, options, pe),
          {codes, scales, {Scaling::mx, F, options.block_size, options.scale_layout}, shape}};
}

/// `to_mx` with blocks along the rows, for callers that need no view. Its arguments, preconditions
/// and statuses are those above.
template <Format F, Rule R = Rule::ocp, Round M = Round::rint, class Convert = DefaultConvert,
          class Backend = detail::Backend, class In>
[[nodiscard]] Status mx_quantize_tail(const In* values, std::uint8_t* codes, std::uint8_t* scales,
                                      const MatrixShape& shape, const MxOptions& options = {},
                                      Pe pe = {}) {
  return to_mx<F, R, M, Convert, Backend>(values, codes, scales, shape, options, pe).status;
}

/// `to_mx` with blocks along `shape.length`, for callers that need no view. Its arguments,
/// preconditions and statuses are those above.
template <Format F, Rule R = Rule::ocp, Round M = Round::rint, class Convert = DefaultConvert,
          class Backend = detail::Backend, class In>
[[nodiscard]] Status mx_quantize_nontail(const In* values, std::uint8_t* codes,
                                         std::uint8_t* scales, const NonTailShape& shape,
                                         const MxOptions& options = {}, Pe pe = {}) {
  return to_mx<F, R, M, Convert, Backend>(values, codes, scales, shape, options, pe).status;
}

/// Quantises one staged tile of a larger tensor, on the calling PE alone.
///
/// - `values`, `codes`: as for `to_mx`, for the tile only.
/// - `scales`: room for one byte a block. They come out dense whatever the layout in `options`;
///   `mx_scale_offset` says where each belongs in the whole tensor.
/// - `tile`: a `MatrixShape` or a `NonTailShape`. It starts on a block and, for 4-bit codes, on an
///   even column.
///
/// Returns `ok`, or `bad_block_size`, `bad_option`, `bad_overlap` or `bad_stride` as `to_mx` does.
template <Format F, Rule R = Rule::ocp, Round M = Round::rint, class Convert = DefaultConvert,
          class Backend = detail::Backend, class In, class Shape>
[[nodiscard]] Status mx_quantize_tile(const In* values, std::uint8_t* codes, std::uint8_t* scales,
                                      const Shape& tile, MxOptions options = {}) {
  options.scale_layout = ScaleLayout::dense;
  return to_mx<F, R, M, Convert, Backend>(values, codes, scales, tile, options).status;
}

}  // namespace mxkit
