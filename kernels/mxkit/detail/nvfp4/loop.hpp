/// NVFP4 quantisation: a PE's share of each output, in spans.
#pragma once

#include "mxkit/detail/checks.hpp"
#include "mxkit/detail/nvfp4/scalar.hpp"
#include "mxkit/detail/short_rows.hpp"

#define MXKIT_DETAIL_OPERATOR nvfp4
#include "mxkit/detail/include_backend.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// What this operator needs from a back end.
template <class B, class In, Round M>
concept QuantizesNvfp4 =
    MovesBytes<B> &&
    requires(B backend, Nvfp4Recipe<In, M>& recipe, float decode_scale, const In* values,
             size_t count, const Band<In>& band, const CodePlace& place, uint8_t* scales) {
      // Fills the recipe's `reciprocals`.
      nvfp4_reciprocals(backend, decode_scale, recipe);
      // Blocks along up to `longest_nvfp4_span` values, and a scale byte for each. The codes may
      // start where the values do.
      nvfp4_span(backend, recipe, values, count, place, scales);
      // A block down each of up to `widest_nvfp4_strip` columns, or tiles, and a scale byte for
      // each column. The places are rowwise, which only tiles may want, and columnwise.
      nvfp4_band(backend, recipe, band, place, place, scales);
    };

/// One output. It is not wanted if its codes are null.
struct Nvfp4Target {
  CodePlace place;
  uint8_t* scales;
  ScaleMap map;

  [[nodiscard]] bool is_wanted() const { return place.codes != nullptr; }
};

template <class Backend, class In, Round M>
[[gnu::noinline]] void quantize_long_rows(const Nvfp4Recipe<In, M>& recipe, const In* values,
                                          const MatrixShape& shape, const Nvfp4Target& target,
                                          Pe pe) {
  const auto piece = [&](size_t row, size_t first, size_t count) {
    write_scales_along<longest_nvfp4_span / nvfp4_block>(
        Backend{}, target.map, target.scales, row, first / nvfp4_block,
        ceil_div(count, nvfp4_block), [&](uint8_t* found) {
          nvfp4_span(Backend{}, recipe, values + (row * shape.value_stride) + first, count,
                     target.place.at(row, first), found);
        });
  };
  for_each_piece(shape.rows, shape.columns, nvfp4_block, longest_nvfp4_span, pe, piece);
}

/// The rowwise output under 1D scaling.
template <class Backend, class In, Round M>
void quantize_rows(const Nvfp4Recipe<In, M>& recipe, const In* values, MatrixShape shape,
                   const Nvfp4Target& target, Pe pe) {
  shape = joined_rows(shape, Format::e2m1, nvfp4_block);
  // An element's random byte depends on its place, which gathering would lose.
  if constexpr (M == Round::rint) {
    constexpr size_t span = 896 / sizeof(In);  // What the stack has left.
    if (are_short_rows(shape, nvfp4_block, span, pe)) {
      return quantize_short_rows<Backend, Format::e2m1, span>(
          values, target.place.codes, target.scales, shape, nvfp4_block, target.map, pe,
          [&](const In* gathered, uint8_t* codes, size_t count, uint8_t* found) {
            CodePlace place = target.place;
            place.codes = codes;
            nvfp4_span(Backend{}, recipe, gathered, count, place, found);
          });
    }
  }
  quantize_long_rows<Backend>(recipe, values, shape, target, pe);
}

/// The columnwise output, and under 2D scaling both.
template <class Backend, class In, Round M>
[[gnu::noinline]] void quantize_bands(const Nvfp4Recipe<In, M>& recipe, const In* values,
                                      const MatrixShape& shape, const Nvfp4Target& rowwise,
                                      const Nvfp4Target& columnwise, Pe pe) {
  const auto piece = [&](size_t band, size_t first, size_t count) {
    uint8_t found[widest_nvfp4_strip];
    const size_t top = band * nvfp4_block;
    const size_t rows = lesser(nvfp4_block, shape.rows - top);
    nvfp4_band(
        Backend{}, recipe,
        Band<In>{values + (top * shape.value_stride) + first, shape.value_stride, rows, count},
        rowwise.place.at(top, first), columnwise.place.at(first, top), found);
    if (columnwise.is_wanted())
      write_scales_across(Backend{}, columnwise.map, columnwise.scales, first, band, found, count);
    if (rowwise.is_wanted()) {
      write_tile_scales(Backend{}, rowwise.map, rowwise.scales, {top, top + rows}, first,
                        nvfp4_block, found, count);
    }
  };
  for_each_piece(ceil_div(shape.rows, nvfp4_block), shape.columns, nvfp4_block, widest_nvfp4_strip,
                 pe, piece);
}

/// The shape of the columnwise output.
constexpr MatrixShape columnwise_shape(const MatrixShape& shape, const Nvfp4Outputs& outputs) {
  return with_strides(MatrixShape{shape.columns, shape.rows, 1, outputs.columnwise_code_stride},
                      Format::e2m1);
}

[[gnu::noinline]] inline Status check_nvfp4_buffers(const void* values, size_t value_bytes,
                                                    const float* amax, const Nvfp4Outputs& outputs,
                                                    const MatrixShape& shape, ScaleLayout layout) {
  const auto scales = [&](const uint8_t* codes, const uint8_t* first, const MatrixShape& of) {
    return array_at(codes == nullptr ? nullptr : first, scale_map(of, nvfp4_block, layout).bytes());
  };
  const MatrixShape columnwise = columnwise_shape(shape, outputs);
  return check_apart<4>([&]() MXKIT_DETAIL_INLINED {
    return Regions{codes_at(outputs.codes, shape, Format::e2m1),
                   scales(outputs.codes, outputs.scales, shape),
                   codes_at(outputs.columnwise_codes, columnwise, Format::e2m1),
                   scales(outputs.columnwise_codes, outputs.columnwise_scales, columnwise),
                   values_at(values, shape, value_bytes),
                   array_at(amax)};
  });
}

template <class In>
MXKIT_DETAIL_INLINE Status check_nvfp4(const In* values, const float* amax,
                                       const Nvfp4Outputs& outputs, const MatrixShape& shape,
                                       const Nvfp4Options& options, Pe pe) {
  static_assert(supports_value<In>, "mxkit: the input must be mxkit::Bf16, mxkit::Fp16 or float");
  Status status = check_scheme(nvfp4_scheme(options), false, amax_or_zero(amax));
  if (status == Status::ok && options.scaling > Nvfp4Scaling::two_d) status = Status::bad_option;
  if (status == Status::ok) status = check_call(shape, Format::e2m1, pe, values);
  if (status != Status::ok) return status;
  if (columnwise_shape(shape, outputs).code_stride < spec_of(Format::e2m1).bytes(shape.rows))
    return Status::bad_stride;
  if ((outputs.codes != nullptr && outputs.scales == nullptr) ||
      (outputs.columnwise_codes != nullptr && outputs.columnwise_scales == nullptr) ||
      (outputs.codes == nullptr && outputs.columnwise_codes == nullptr && !is_empty(shape))) {
    return Status::bad_option;
  }
  return check_nvfp4_buffers(values, sizeof *values, amax, outputs, shape, options.scale_layout);
}

template <class Backend, class In, Round M>
MXKIT_DETAIL_INLINE void fill_recipe(Nvfp4Recipe<In, M>& recipe, float amax,
                                     const Nvfp4Options& options) {
  static_assert(supports_nvfp4(M), "mxkit: NVFP4 rounds with Round::rint or Round::stochastic");
  static_assert(QuantizesNvfp4<Backend, In, M>);
  const float encode_scale = nvfp4_encode_scale(amax);
  recipe.amax_to_scale = encode_scale * (1 / largest_value<Format::e2m1>);
  recipe.seed = options.seed;
  recipe.tiles = options.scaling == Nvfp4Scaling::two_d;
  nvfp4_reciprocals(Backend{}, 1 / encode_scale, recipe);
}

/// It writes the PE's share of the padding. `number` is `CodePlace::output`.
template <class Backend>
Nvfp4Target padded_target(uint8_t* codes, uint8_t* scales, const MatrixShape& shape,
                          uint32_t number, ScaleLayout layout, Pe pe) {
  const Nvfp4Target made{{codes, shape.code_stride, 0, shape.columns, number},
                         scales,
                         scale_map(shape, nvfp4_block, layout)};
  if (made.is_wanted()) write_padding(Backend{}, made.map, scales, pe);
  return made;
}

template <Round M, class Backend, class In>
Status quantize_both(const In* values, const float* amax, const Nvfp4Outputs& outputs,
                     const MatrixShape& shape, const Nvfp4Options& options, Pe pe) {
  const Status status = check_nvfp4(values, amax, outputs, shape, options, pe);
  if (status != Status::ok || is_empty(shape)) return status;
  with_nearest_even([&] {
    const MatrixShape rowwise = with_strides(shape, Format::e2m1);
    Nvfp4Recipe<In, M> recipe;
    fill_recipe<Backend>(recipe, amax_or_zero(amax), options);
    Nvfp4Target along =
        padded_target<Backend>(outputs.codes, outputs.scales, rowwise, 0, options.scale_layout, pe);
    const Nvfp4Target down =
        padded_target<Backend>(outputs.columnwise_codes, outputs.columnwise_scales,
                               columnwise_shape(shape, outputs), 1, options.scale_layout, pe);
    if (along.is_wanted() && !recipe.tiles) {
      quantize_rows<Backend>(recipe, values, rowwise, along, pe);
      along.place.codes = nullptr;
    }
    if (along.is_wanted() || down.is_wanted())
      quantize_bands<Backend>(recipe, values, rowwise, along, down, pe);
  });
  return Status::ok;
}

/// The fp32 bits of the largest magnitude in the PE's share, skipping NaN.
template <class Backend, class In>
uint32_t amax_of_share(Backend backend, const In* values, const MatrixShape& shape, Pe pe) {
  static_assert(FindsAmax<Backend, In>);
  const MatrixShape rows = joined_rows(with_strides(shape, Format::e4m3), Format::e4m3, 1);
  uint32_t amax = 0;
  for_each_piece(rows.rows, rows.columns, 1, rows.columns, pe,
                 [&](size_t row, size_t first, size_t count) {
                   const In* start = values + (row * rows.value_stride) + first;
                   amax = greater(amax, span_amax(backend, start, count, std::true_type()));
                 });
  return amax;
}

/// `of_share(shape)` gives the fp32 bits of the PE's own maximum.
template <class In, class Sync, class OfShare>
Status measure_amax(const In* values, const MatrixShape& shape, float* amax, float* scratch, Pe pe,
                    Sync& sync, OfShare of_share) {
  if (!can_sync<Sync>(pe)) return Status::bad_pe;
  if (amax == nullptr || scratch == nullptr) return Status::bad_option;
  const MatrixShape input{shape.rows, shape.columns, shape.value_stride};
  Status status = check_call(input, Format::e2m1, pe, values);
  if (status != Status::ok || is_empty(shape)) return status;
  status = check_apart<2>([&]() MXKIT_DETAIL_INLINED {
    return Regions{array_at(amax), array_at(scratch, pe.count),
                   values_at(values, input, sizeof *values)};
  });
  if (status != Status::ok) return status;
  const float found = combine_amax(of_share(input), scratch, pe, sync);
  if (pe.index == 0) *amax = found;
  sync();
  return Status::ok;
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
