/// MX quantisation of a mixture of experts' tokens. Each group of rows is a tensor of its own.
///
/// `Shape` is `MatrixShape` for blocks along the rows, whose scales are `swizzled`. It is
/// `NonTailShape` for blocks down the columns of one matrix, whose scales are `interleaved`.
/// docs/numerics.md says where each group's scales start.
#pragma once

#include "mxkit/detail/mx/grouped.hpp"
#include "mxkit/sizes.hpp"

namespace mxkit {

/// Bytes to allocate for the scales of so many groups, wherever they end.
template <class Shape>
constexpr std::size_t mx_grouped_scale_bytes(const Shape& shape, std::size_t group_count) {
  return detail::is_empty(shape) ? 0 : detail::grouped_scale_bytes(shape, group_count);
}

/// Quantises each group of the rows as `to_mx` would. The codes keep the input's shape.
///
/// - `groups`: `ends` and `count` only. The ends are read when the call is made, and the PEs'
///   shares are even wherever they lie.
/// - `scales`: room for `mx_grouped_scale_bytes(shape, groups.count)` bytes, all of which are
///   written. Padding is written as 0.
///
/// The other arguments and the statuses are those of `to_mx`, and also:
/// - `bad_block_size`: `options.block_size` is not 32.
/// - `bad_layout`: `options.scale_layout` is not that of the shape.
/// - `bad_option`: the ends fall, or the last is not the number of rows; `groups` has a list of
///   rows; or a `NonTailShape` has an `outer` or an `inner` other than 1.
template <Format F, Rule R = Rule::ocp, Round M = Round::rint, class Convert = DefaultConvert,
          class Backend = detail::Backend, class In, class Shape = MatrixShape>
[[nodiscard]] Status mx_quantize_grouped(
    const In* values, std::uint8_t* codes, std::uint8_t* scales, const Shape& shape,
    const Groups& groups,
    const MxOptions& options = {.scale_layout = detail::grouped_layout<Shape>}, Pe pe = {}) {
  return detail::quantize_grouped<Backend, detail::MxRecipe<In, F, R, M, Convert>>(
      values, codes, scales, shape, groups, options, pe);
}

}  // namespace mxkit
