/// Packed weights back to codes and scales, or to GGUF blocks: all rows, or those in a list.
#pragma once

#include "mxkit/detail/pack/unpack_loop.hpp"
#include "mxkit/sizes.hpp"

namespace mxkit {

/// Row i of the result is row `rows[i]` of the weights. Numbers may repeat, and come in any order.
struct Lookup {
  const std::uint32_t* rows = nullptr;
  std::size_t count = 0;
};

/// Bytes to allocate for the scales of `unpack`. The weights' bytes are not read.
constexpr std::size_t unpacked_scale_bytes(const PackedView& weights) {
  return detail::unpacked_scales(weights, {.count = weights.n}).bytes();
}
/// The same for a lookup, whose numbers are not read.
constexpr std::size_t unpacked_scale_bytes(const PackedView& weights, Lookup lookup) {
  return detail::unpacked_scales(weights, {true, lookup.rows, lookup.count}).bytes();
}

/// Copies packed weights into a tail tensor [n, k] with dense scales. Its view has the weights'
/// tensor scale, and points only to `codes` and `scales`.
///
/// - `codes`: room for `code_bytes(format, MatrixShape{n, k, 0, code_stride})` bytes.
/// - `scales`: room for `unpacked_scale_bytes(weights)` bytes. Tiles' scales keep their type, and
///   need its alignment. It must be null under per-tensor scaling.
/// - `code_stride`: bytes from one row of codes to the next; 0 means no gap.
/// - `pe`: the caller. The tensor is ready when all PEs have returned.
///
/// The status is `ok`, or:
/// - `bad_block_size`: the scaling does not have that block size.
/// - `bad_layout`: the packed layout is unknown.
/// - `bad_option`: the scaling does not have that format, an enumerator is out of range, a size is
///   too large to address, or a needed pointer is null or misaligned.
/// - `bad_overlap`: an output shares a byte with another buffer.
/// - `bad_pe`: `pe.index` is not below `pe.count`.
/// - `bad_scaling`: there are scales or an amax, and the scaling has none.
/// - `bad_stride`: a stride is shorter than its row.
template <class Backend = detail::Backend>
Quantized unpack(const PackedView& weights, std::uint8_t* codes, void* scales,
                 std::size_t code_stride = 0, Pe pe = {}) {
  return detail::unpack_share<Backend>(weights, {.count = weights.n}, codes, scales, code_stride,
                                       pe);
}

/// `unpack` for some rows, as in an embedding lookup. The result is [lookup.count, k]. Of tiled
/// weights, each row gets a copy of its tiles' scales, so the result's tiles have one row.
///
/// The status is also `bad_option` if a number is not below n.
template <class Backend = detail::Backend>
Quantized unpack(const PackedView& weights, Lookup lookup, std::uint8_t* codes, void* scales,
                 std::size_t code_stride = 0, Pe pe = {}) {
  return detail::unpack_share<Backend>(weights, {true, lookup.rows, lookup.count}, codes, scales,
                                       code_stride, pe);
}

/// Copies packed MXFP4 or NVFP4 weights into GGUF blocks, which hold no tensor scale. Weights that
/// were packed from a `GgufView` give its bytes again.
///
/// - `blocks`: room for n rows of `gguf_row_bytes(scaling, k)` bytes.
/// - `stride`: bytes from one row to the next; 0 means no gap.
///
/// The statuses are those of `unpack`. It is `bad_option` if GGUF has no blocks for the scheme, or
/// if k is not a whole number of them.
template <class Backend = detail::Backend>
[[nodiscard]] Status unpack_gguf(const PackedView& weights, std::uint8_t* blocks,
                                 std::size_t stride = 0, Pe pe = {}) {
  return detail::unpack_gguf_share<Backend>(weights, {.count = weights.n}, blocks, stride, pe);
}

/// `unpack_gguf` for some rows. The status is also `bad_option` if a number is not below n.
template <class Backend = detail::Backend>
[[nodiscard]] Status unpack_gguf(const PackedView& weights, Lookup lookup, std::uint8_t* blocks,
                                 std::size_t stride = 0, Pe pe = {}) {
  return detail::unpack_gguf_share<Backend>(weights, {true, lookup.rows, lookup.count}, blocks,
                                            stride, pe);
}

}  // namespace mxkit
