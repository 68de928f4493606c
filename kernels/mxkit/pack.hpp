/// Packing weights once, so that every later `matmul` reads them in order.
#pragma once

#include "mxkit/detail/pack/loop.hpp"
#include "mxkit/sizes.hpp"

namespace mxkit {

/// Bytes to allocate for `pack`. Only the view's shape and scheme are read.
constexpr std::size_t packed_bytes(const QuantizedView& weights) {
  return detail::PanelMap(weights.scheme, detail::k_of(weights)).bytes(detail::lines_of(weights));
}

/// Copies a matrix's codes and scales into the packed layout of docs/numerics.md, which is the same
/// on every CPU. Tiles' float scales are not copied: the result points to them where they are.
///
/// - `weights`: [n, k] as a tail tensor, or [k, n] as a non-tail one.
/// - `bytes`: room for `packed_bytes(weights)` bytes.
/// - `pe`: the caller. The bytes are ready when all PEs have returned.
///
/// The status is `ok`, or:
/// - `bad_pe`: `pe.index` is not below `pe.count`.
/// - `bad_block_size`, `bad_layout`: the scaling does not have that block size or scale layout.
/// - `bad_option`: the view is no matrix, the scaling does not have its format or direction, an
///   enumerator is out of range, or a needed pointer is null.
/// - `bad_overlap`: `bytes` shares a byte with the codes or the scales.
/// - `bad_scaling`: the view has scale bytes, tile scales or an amax, and its scaling has none.
/// - `bad_stride`: a stride is shorter than its row.
template <class Backend = detail::Backend>
Packed pack(const QuantizedView& weights, std::uint8_t* bytes, Pe pe = {}) {
  return {detail::pack_share<Backend>(weights, bytes, pe),
          {bytes, weights.scheme, detail::lines_of(weights), detail::k_of(weights),
           weights.tensor_scale, weights.amax,
           detail::spec_of(weights.scheme.scaling).has_tiles() ? weights.scale_stride : 0,
           weights.tile_scales}};
}

/// Bytes to allocate for `pack`. It is 0 if `gguf_row_bytes` is.
constexpr std::size_t packed_bytes(const GgufView& weights) {
  return detail::round_up(weights.n, detail::panel_width) *
         gguf_row_bytes(weights.scaling, weights.k);
}

/// `pack` for GGUF blocks. The bytes are those that the same codes and scales give as a
/// `QuantizedView`, and `unpack_gguf` turns them back.
///
/// The status is `ok`, or:
/// - `bad_option`: the scaling is not MX or NVFP4, `k` is not whole blocks, a size is too large to
///   address, or a pointer is null.
/// - `bad_overlap`: `bytes` shares a byte with the blocks.
/// - `bad_pe`: `pe.index` is not below `pe.count`.
/// - `bad_stride`: the stride is shorter than a row.
template <class Backend = detail::Backend>
Packed pack(const GgufView& weights, std::uint8_t* bytes, Pe pe = {}) {
  return {detail::pack_share<Backend>(weights, bytes, pe),
          {bytes, {weights.scaling, Format::e2m1}, weights.n, weights.k, weights.tensor_scale}};
}

}  // namespace mxkit
