/// Dequantising: a PE's share of the tensor, in spans or strips.
#pragma once

#include "mxkit/detail/checks.hpp"
#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/scalar/decode.hpp"
#if MXKIT_DETAIL_RVV
#include "mxkit/detail/rvv/decode.hpp"
#endif

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// What each decoded block scale is multiplied by.
struct TensorFactors {
  float in_order[2];

  template <class Backend>
  void apply(Backend backend, float* factors, size_t count) const {
    for (const float factor : in_order) {
      if (factor != 1) multiply_span(backend, factors, count, factor);
    }
  }
};

template <Scaling S>
TensorFactors tensor_factors(const QuantizedView& view) {
  if (S != Scaling::nvfp4 || (view.amax == 0 && view.tensor_scale != 1))
    return {{view.tensor_scale, 1}};
  const float range = has_tensor_scale(view.amax) ? view.amax : nvfp4_range;
  if (nvfp4_range / range > f32_largest || largest_value<Format::e4m3> * range > f32_largest) {
    return {{1 / nvfp4_encode_scale(view.amax), 1}};
  }
  return {{range, 1 / nvfp4_range}};
}

/// Every block size is a whole number of groups, and a span has one factor for each.
inline constexpr std::integral_constant<int, nvfp4_block_log2> group_of_16;
inline constexpr size_t most_groups = (longest_span<float> >> group_of_16) + spread_slack;

/// Calls `find_factors(row, first, count)` before each span of whole units.
template <class Backend, class Out, class FindFactors>
void dequantize_rows(const QuantizedView& from, const CodeTable& elements, Out* values,
                     MatrixShape shape, size_t unit, const float* factors, Pe pe,
                     FindFactors find_factors) {
  const FormatSpec spec = spec_of(from.scheme.format);
  shape = joined_rows(shape, from.scheme.format, unit);
  const auto piece = [&](size_t row, size_t first, size_t count) {
    find_factors(row, first, count);
    dequantize_span(Backend{}, group_of_16, elements,
                    from.codes + (row * shape.code_stride) + spec.bytes(first), count, factors,
                    values + (row * shape.value_stride) + first);
  };
  for_each_piece(shape.rows, shape.columns, unit, longest_span<float> / unit * unit, pe, piece);
}

template <class Backend, Scaling S, class Out>
void dequantize_share(const QuantizedView& from, const CodeTable& elements, Out* values,
                      const MatrixShape& shape, Pe pe) {
  const size_t block = block_size_of({S, from.scheme.format, from.scheme.block_size});
  const ScaleMap map = scale_map(from);
  const TensorFactors of_tensor = tensor_factors<S>(from);
  const size_t groups = block >> group_of_16;
  float factors[most_groups];
  const auto find_factors = [&](size_t row, size_t first, size_t count) {
    const size_t blocks = ceil_div(count, block);
    runs_along_lines(map, row, first / block, blocks, [&](const ScaleRun& run, size_t done) {
      for (size_t group = 0; group < groups; ++group) {
        decode_span(Backend{}, scale_table_of(S), from.scales + run.offset, 1, run.length,
                    factors + (done * groups) + group, groups);
      }
    });
    of_tensor.apply(Backend{}, factors, blocks * groups);
  };
  dequantize_rows<Backend>(from, elements, values, shape, block, factors, pe, find_factors);
}

template <class Backend, Scaling S, class Out>
void dequantize_share(const QuantizedView& from, const CodeTable& elements, Out* values,
                      const NonTailShape& shape, Pe pe) {
  const ScaleMap map = scale_map(from);
  const TensorFactors of_tensor = tensor_factors<S>(from);
  const FormatSpec spec = spec_of(from.scheme.format);
  for_each_strip(shape, from.scheme.block_size, pe, [&](const Strip& strip) {
    float factors[widest_strip];
    runs_across_lines(map, strip.line, strip.block, strip.columns,
                      [&](const ScaleRun& run, size_t done) {
                        decode_span(Backend{}, scale_table_of(S), from.scales + run.offset,
                                    run.stride, run.length, factors + done, 1);
                      });
    of_tensor.apply(Backend{}, factors, strip.columns);
    for (size_t step = 0; step < strip.rows; ++step) {
      const size_t row = strip.first_row + (step * shape.inner);
      dequantize_span(Backend{}, std::integral_constant<int, 0>(), elements,
                      from.codes + (row * shape.code_stride) + spec.bytes(strip.first_column),
                      strip.columns, factors,
                      values + (row * shape.value_stride) + strip.first_column);
    }
  });
}

/// Under per-tensor scaling, every group has the same factor.
template <class Backend, class Out>
void dequantize_uniformly(const QuantizedView& from, const CodeTable& elements, Out* values,
                          const MatrixShape& shape, Pe pe) {
  float factors[most_groups];
  for (float& factor : factors) factor = from.tensor_scale;
  dequantize_rows<Backend>(from, elements, values, shape, 1, factors, pe,
                           [](size_t, size_t, size_t) {});
}

/// For a checked scheme of the scaling `S`. `shape` is the view's own, with the values' stride.
/// Callers that know the scheme at compile time link only the tables and the walk that it needs.
template <class Backend, Scaling S, class Out, class Shape>
Status dequantize_as(const QuantizedView& from, const CodeTable& elements, Out* values,
                     const Shape& shape, Pe pe) {
  static_assert(is_value_type<Out>, "mxkit: the output must be mxkit::Bf16, mxkit::Fp16 or float");
  static_assert(Dequantizes<Backend, Out>);
  const Status status =
      check_call(shape, from.scheme.format, pe, from.codes, needed_scales(from), values);
  if (status != Status::ok) return status;
  const Shape full = with_strides(shape, from.scheme.format);
  with_nearest_even([&] {
    if constexpr (S == Scaling::tensor) {
      dequantize_uniformly<Backend>(from, elements, values, full, pe);
    } else {
      dequantize_share<Backend, S>(from, elements, values, full, pe);
    }
  });
  return Status::ok;
}

template <class Backend, class Out>
Status dequantize_any(const QuantizedView& from, Out* values, size_t value_stride, Pe pe) {
  const Status status = check_scheme(from);
  if (status != Status::ok) return status;
  const CodeTable& elements = table_of(from.scheme.format);
  MatrixShape rows = from.shape.matrix();
  NonTailShape strips = from.shape.nontail();
  rows.value_stride = strips.value_stride = value_stride;
  if (from.scheme.scaling == Scaling::tensor)
    return dequantize_as<Backend, Scaling::tensor>(from, elements, values, rows, pe);
  if (from.scheme.scaling == Scaling::nvfp4)
    return dequantize_as<Backend, Scaling::nvfp4>(from, elements, values, rows, pe);
  return from.shape.is_nontail()
             ? dequantize_as<Backend, Scaling::mx>(from, elements, values, strips, pe)
             : dequantize_as<Backend, Scaling::mx>(from, elements, values, rows, pe);
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
