/// Codes back to bf16, fp16 or fp32. Results overflow to Inf, and every NaN is the type's quiet
/// one.
#pragma once

#include "mxkit/detail/dequantize/loop.hpp"
#include "mxkit/detail/mx/recipe.hpp"
#include "mxkit/sizes.hpp"

namespace mxkit {

/// Writes the values that a quantised tensor stands for, whatever its scheme. It links every
/// format's table; the two functions below link one each.
///
/// - `from`: what a quantiser gave, once all its PEs have returned, or a view of your own.
/// - `values`: room for the tensor as `Bf16`, `Fp16` or `float`.
/// - `value_stride`: elements from one row of values to the next; 0 means no gap.
/// - `pe`: the caller. Every PE makes the same call, writes its own share, and does not wait.
///
/// A tiled view may have tiles of any shape. Each value is its code's times the fp32 product of its
/// tile's scale and `tensor_scale`. A width that is a multiple of 32, or the whole row, is fastest.
///
/// An empty tensor writes nothing. Returns `ok`, or:
/// - `bad_block_size`: an MX block size is not a multiple of 32 up to 1024.
/// - `bad_layout`: the scaling does not have that scale layout.
/// - `bad_option`: the scaling does not have that format or direction, an enumerator is out of
///   range, NVFP4's amax is negative or NaN, or a buffer is null.
/// - `bad_overlap`: `values` shares a byte with the codes or the scales.
/// - `bad_pe`: `pe.index` is not below `pe.count`.
/// - `bad_scaling`: the view has scale bytes, tile scales or an amax, and its scaling has none.
/// - `bad_stride`: a stride is shorter than its row of values, codes or scales.
template <class Backend = detail::Backend, class Out>
[[nodiscard]] Status dequantize(const QuantizedView& from, Out* values,
                                std::size_t value_stride = 0, Pe pe = {}) {
  return detail::dequantize_any<Backend>(from, values, value_stride, pe);
}

/// `dequantize` for MX in the format `F`. `codes`, `scales`, `shape` and `options` are as the
/// quantiser had them: a `MatrixShape` means a tail tensor, and a `NonTailShape` a non-tail one.
/// `shape.value_stride` is that of `values`. The preconditions and statuses are those above.
template <Format F, class Backend = detail::Backend, class Out, class Shape>
[[nodiscard]] Status mx_dequantize(const std::uint8_t* codes, const std::uint8_t* scales,
                                   Out* values, const Shape& shape, const MxOptions& options = {},
                                   Pe pe = {}) {
  static_assert(detail::is_known(F), "mxkit: there is no such Format");
  const Status status = detail::check_options(options);
  if (status != Status::ok) return status;
  const QuantizedView from{
      codes, scales, {Scaling::mx, F, options.block_size, options.scale_layout}, shape};
  return detail::dequantize_as<Backend, Scaling::mx>(from, detail::code_table<F>, values, shape,
                                                     pe);
}

/// `dequantize` for NVFP4, 1D or 2D. `codes`, `scales`, `shape` and `options` are as the quantiser
/// had them, and `amax` is the one that it was given, or null. `shape.value_stride` is that of
/// `values`. The preconditions and statuses are those above.
template <class Backend = detail::Backend, class Out>
[[nodiscard]] Status nvfp4_dequantize(const std::uint8_t* codes, const std::uint8_t* scales,
                                      const float* amax, Out* values, const MatrixShape& shape,
                                      const Nvfp4Options& options = {}, Pe pe = {}) {
  using namespace detail;
  const QuantizedView from{codes, scales, nvfp4_scheme(options), shape, 1, amax_or_zero(amax)};
  Status status = check_scheme(from);
  if (status == Status::ok)
    status = check_apart<1>([&]() MXKIT_DETAIL_INLINED {
      return Regions{values_at(values, shape, sizeof *values), array_at(amax)};
    });
  if (status != Status::ok) return status;
  return dequantize_as<Backend, Scaling::nvfp4>(from, code_table<Format::e2m1>, values, shape, pe);
}

}  // namespace mxkit
