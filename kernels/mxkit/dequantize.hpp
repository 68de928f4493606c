/// MX and NVFP4 codes back to bf16, fp16 or fp32. Results overflow to Inf, and every NaN is the
/// type's quiet one. Arguments mean what they do for the quantisers.
#pragma once

#include "mxkit/capabilities.hpp"
#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/scalar/decode.hpp"
#include "mxkit/mx_layout.hpp"
#include "mxkit/nvfp4_layout.hpp"
#if MXKIT_DETAIL_RVV
#include "mxkit/detail/rvv/decode.hpp"
#endif

namespace mxkit {
namespace detail {

struct BlockScaled {
  Format format;
  const CodeTable* elements;
  const uint8_t* codes;
  const CodeTable* scale_table;
  const uint8_t* scales;
  ScaleMap map;
  size_t block_size;
  float tensor_factors[2] = {1, 1};  ///< Applied to each decoded scale, in this order.
};

template <class Backend, class Out>
void dequantize_share(Backend backend, const BlockScaled& from, Out* values, MatrixShape shape,
                      Pe pe) {
  static_assert(is_value_type<Out>, "mxkit: the output must be mxkit::Bf16, mxkit::Fp16 or float");
  // Every block size is a whole number of groups of 16.
  const size_t block = from.block_size;
  const size_t groups = block / 16;
  shape = joined_rows(shape, from.format, block);
  const auto piece = [&](size_t row, size_t first, size_t count) {
    float factors[(longest_span<float> / 16) + spread_slack];
    const size_t blocks = ceil_div(count, block);
    runs_along_lines(from.map, row, first / block, blocks, [&](const ScaleRun& run, size_t done) {
      for (size_t group = 0; group < groups; ++group) {
        decode_span(backend, *from.scale_table, from.scales + run.offset, 1, run.length,
                    factors + (done * groups) + group, groups);
      }
    });
    for (const float factor : from.tensor_factors) {
      if (factor != 1) multiply_span(backend, factors, blocks * groups, factor);
    }
    dequantize_span(backend, std::integral_constant<int, 4>(), *from.elements,
                    from.codes + (row * shape.code_stride) + spec_of(from.format).bytes(first),
                    count, factors, values + (row * shape.value_stride) + first);
  };
  for_each_piece(shape.rows, shape.columns, block, longest_span<float> / block * block, pe, piece);
}

template <class Backend, class Out>
void dequantize_share(Backend backend, const BlockScaled& from, Out* values,
                      const NonTailShape& shape, Pe pe) {
  for_each_strip(shape, from.block_size, pe, [&](const Strip& strip) {
    float factors[widest_strip];
    runs_across_lines(from.map, strip.line, strip.block, strip.columns,
                      [&](const ScaleRun& run, size_t done) {
                        decode_span(backend, *from.scale_table, from.scales + run.offset,
                                    run.stride, run.length, factors + done, 1);
                      });
    for (size_t step = 0; step < strip.rows; ++step) {
      const size_t row = strip.first_row + (step * shape.inner);
      dequantize_span(
          backend, std::integral_constant<int, 0>(), *from.elements,
          from.codes + (row * shape.code_stride) + spec_of(from.format).bytes(strip.first_column),
          strip.columns, factors, values + (row * shape.value_stride) + strip.first_column);
    }
  });
}

}  // namespace detail

/// A `MatrixShape` means a tail tensor, a `NonTailShape` a non-tail one.
template <Format F, class Backend = detail::Backend, class Out, class Shape>
[[nodiscard]] Status mx_dequantize(const std::uint8_t* codes, const std::uint8_t* scales,
                                   Out* values, const Shape& shape, const MxOptions& options = {},
                                   Pe pe = {}) {
  const Status status = detail::check_mx(shape, F, options, pe);
  if (status != Status::ok) return status;
  const detail::BlockScaled from{F,
                                 &detail::code_table<F>,
                                 codes,
                                 &detail::e8m0_table,
                                 scales,
                                 detail::scale_map(shape, options),
                                 options.block_size};
  detail::with_nearest_even([&] {
    detail::dequantize_share(Backend{}, from, values, detail::with_strides(shape, F), pe);
  });
  return Status::ok;
}

/// Serves 1D and 2D scaling alike. `amax` is the one that the quantiser was given, or null.
template <class Backend = detail::Backend, class Out>
[[nodiscard]] Status nvfp4_dequantize(const std::uint8_t* codes, const std::uint8_t* scales,
                                      const float* amax, Out* values, const MatrixShape& shape,
                                      const Nvfp4Options& options = {}, Pe pe = {}) {
  using namespace detail;
  const Status status = check_nvfp4(shape, options.scale_layout, amax, pe);
  if (status != Status::ok) return status;
  with_nearest_even([&] {
    const float range = has_tensor_scale(amax) ? *amax : nvfp4_range;
    const bool overflows =
        nvfp4_range / range > f32_largest || largest_value<Format::e4m3> * range > f32_largest;
    const BlockScaled from{
        Format::e2m1,
        &code_table<Format::e2m1>,
        codes,
        &code_table<Format::e4m3>,
        scales,
        nvfp4_scale_map(shape.rows, shape.columns, options.scale_layout),
        nvfp4_block,
        {overflows ? 1 / nvfp4_encode_scale(amax) : range, overflows ? 1 : 1 / nvfp4_range}};
    dequantize_share(Backend{}, from, values, with_strides(shape, Format::e2m1), pe);
  });
  return Status::ok;
}

}  // namespace mxkit
