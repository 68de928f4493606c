/// Quantisation with float scales: values in, FP8 or int8 codes and one scale a tile out.
#pragma once

#include "mxkit/detail/tiled/loop.hpp"
#include "mxkit/sizes.hpp"

namespace mxkit {

/// Quantises `values` to `F`, which is an FP8 format or int8. A tile's scale is its largest
/// magnitude over the format's largest value, or 1 if `Scale` holds that as 0. A tile with an Inf
/// or a NaN gets a NaN.
///
/// - `values`: `Bf16`, `Fp16` or `float`, with rows `shape.value_stride` apart.
/// - `codes`: room for `code_bytes(F, shape)` bytes.
/// - `scales`: room for `tile_scale_count(shape, tile)` of `float`, `Bf16` or `Fp16`.
/// - `tile`: any size. The tiles at the right and at the bottom may be cut short.
/// - `pe`: the caller. Every PE makes the same call, writes its own share, and does not wait; the
///   view is whole once all have returned. PEs that share a tile each read all of it.
///
/// An empty tensor writes nothing. The status is `ok`, or:
/// - `bad_option`: a buffer is null.
/// - `bad_overlap`: two of the buffers share a byte.
/// - `bad_pe`: `pe.index` is not below `pe.count`.
/// - `bad_stride`: a stride is shorter than its row.
template <Format F, class Backend = detail::Backend, class In, class Scale>
Quantized to_tiled(const In* values, std::uint8_t* codes, Scale* scales, const MatrixShape& shape,
                   TileShape tile = {}, Pe pe = {}) {
  return {detail::quantize_tiled<F, Backend>(values, codes, scales, shape, tile, pe),
          {.codes = codes,
           .scheme = {.scaling = Scaling::tiled, .format = F, .tile = tile},
           .shape = shape,
           .tile_scales = scales}};
}

/// `to_tiled`, for callers that need no view. Its arguments, preconditions and statuses are those
/// above.
template <Format F, class Backend = detail::Backend, class In, class Scale>
[[nodiscard]] Status tiled_quantize(const In* values, std::uint8_t* codes, Scale* scales,
                                    const MatrixShape& shape, TileShape tile = {}, Pe pe = {}) {
  return to_tiled<F, Backend>(values, codes, scales, shape, tile, pe).status;
}

}  // namespace mxkit
