/// MX quantisation in both directions at once, for a matrix that is multiplied as it is and also
/// transposed. Both outputs keep the input's shape.
#pragma once

#include "mxkit/detail/mx_dual/loop.hpp"
#include "mxkit/sizes.hpp"

namespace mxkit {

/// A view means nothing unless `status` is `ok`.
struct [[nodiscard]] MxDualQuantized {
  Status status;
  QuantizedView rowwise;     ///< A tail tensor.
  QuantizedView columnwise;  ///< A non-tail tensor.
};

/// Writes what `to_mx` would for `shape.rowwise()`, and what it would for `shape.columnwise()`.
/// Those two shapes also give the buffers' sizes. The other arguments, the preconditions and the
/// statuses are those of `to_mx`.
template <Format F, Rule R = Rule::ocp, Round M = Round::rint, class Convert = DefaultConvert,
          class Backend = detail::Backend, class In>
MxDualQuantized to_mx_dual(const In* values, std::uint8_t* codes, std::uint8_t* scales,
                           std::uint8_t* columnwise_codes, std::uint8_t* columnwise_scales,
                           const BatchShape& shape, const MxOptions& options = {}, Pe pe = {}) {
  const Scheme scheme{Scaling::mx, F, options.block_size, options.scale_layout};
  return {detail::quantize_dual<Backend, detail::MxRecipe<In, F, R, M, Convert>, false>(
              values, {codes, scales, columnwise_codes, columnwise_scales}, shape, options, pe),
          {codes, scales, scheme, shape.rowwise()},
          {columnwise_codes, columnwise_scales, scheme, shape.columnwise()}};
}

/// `to_mx_dual` with one scale for each tile of 32 x 32, so that both views have the same codes.
/// `scales` repeats it for each row of the tile, and `columnwise_scales` for each column. A block
/// size other than 32 is a `bad_block_size`.
template <Format F, Rule R = Rule::ocp, Round M = Round::rint, class Convert = DefaultConvert,
          class Backend = detail::Backend, class In>
MxDualQuantized to_mx_square(const In* values, std::uint8_t* codes, std::uint8_t* scales,
                             std::uint8_t* columnwise_scales, const BatchShape& shape,
                             const MxOptions& options = {}, Pe pe = {}) {
  const Scheme scheme{Scaling::mx, F, options.block_size, options.scale_layout};
  return {detail::quantize_dual<Backend, detail::MxRecipe<In, F, R, M, Convert>, true>(
              values, {codes, scales, nullptr, columnwise_scales}, shape, options, pe),
          {codes, scales, scheme, shape.rowwise()},
          {codes, columnwise_scales, scheme, shape.columnwise()}};
}

}  // namespace mxkit
