/// NVFP4 quantisation: a PE's share of each output, in spans.
#pragma once

#include "mxkit/detail/amax.hpp"
#include "mxkit/detail/checks.hpp"
#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/scalar/nvfp4.hpp"
#if MXKIT_DETAIL_RVV
#include "mxkit/detail/rvv/nvfp4.hpp"
#endif

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// One output. `shape` is the output's, and its `value_stride` leads from one output row's first
/// value to the next one's.
struct Nvfp4Target {
  uint8_t* codes;
  uint8_t* scales;
  MatrixShape shape;
  size_t element_stride;
  uint32_t number;
};

template <Round M, class Backend, class In>
void nvfp4_share(Backend backend, const Nvfp4Recipe& recipe, const In* values,
                 const Nvfp4Target& target, const Nvfp4Options& options, Pe pe) {
  const ScaleMap map =
      nvfp4_scale_map(target.shape.rows, target.shape.columns, options.scale_layout);
  const bool tiles = options.scaling == Nvfp4Scaling::two_d;
  // Bands of 16 rows are what a tile needs, and they let a transposing walk reuse cache lines.
  const bool banded = tiles || target.element_stride != 1;
  const size_t height = banded ? nvfp4_block : 1;
  const MatrixShape shape =
      banded ? target.shape : joined_rows(target.shape, Format::e2m1, nvfp4_block);
  const auto piece = [&](size_t band, size_t first, size_t count) {
    uint8_t found[longest_nvfp4_span / nvfp4_block];
    const size_t top = band * height;
    const size_t rows = lesser(height, shape.rows - top);
    for (size_t row = top; row < top + rows; ++row) {
      const Span<In> span{values + (row * shape.value_stride) + (first * target.element_stride),
                          target.element_stride, count};
      if (row == top || !tiles) {
        nvfp4_scales(backend, recipe, span, tiles ? rows : 1, shape.value_stride, found);
      }
      const RandomStream stream{options.seed, (uint64_t{row} * shape.columns) + first,
                                target.number};
      nvfp4_encode(backend, std::integral_constant<Round, M>(), recipe, span, found, stream,
                   target.codes + (row * shape.code_stride) + (first / 2));
      write_scales_along(backend, map, target.scales, row, first / nvfp4_block, found,
                         ceil_div(count, nvfp4_block));
    }
  };
  const size_t longest = target.element_stride == 1 ? longest_nvfp4_span : 256;
  for_each_piece(ceil_div(shape.rows, height), shape.columns, nvfp4_block, longest, pe, piece);
  write_padding(backend, map, target.scales, pe);
}

/// The shape of the columnwise output, as an `Nvfp4Target` has it.
constexpr MatrixShape columnwise_shape(const MatrixShape& shape, const Nvfp4Outputs& outputs) {
  return with_strides(MatrixShape{shape.columns, shape.rows, 1, outputs.columnwise_code_stride},
                      Format::e2m1);
}

template <Round M, class Backend, class In>
Status quantize_both(const In* values, float amax, const Nvfp4Outputs& outputs,
                     const MatrixShape& shape, const Nvfp4Options& options, Pe pe) {
  static_assert(supports_value<In>, "mxkit: the input must be mxkit::Bf16, mxkit::Fp16 or float");
  static_assert(supports_nvfp4(M), "mxkit: NVFP4 rounds with Round::rint or Round::stochastic");
  static_assert(QuantizesNvfp4<Backend, In, M>);
  Status status = check_options(options, amax);
  if (status == Status::ok) status = check_call(shape, Format::e2m1, pe, values);
  if (status != Status::ok) return status;
  const MatrixShape rowwise = with_strides(shape, Format::e2m1);
  const MatrixShape columnwise = columnwise_shape(shape, outputs);
  if (columnwise.code_stride < spec_of(Format::e2m1).bytes(shape.rows)) return Status::bad_stride;
  if ((outputs.codes != nullptr && outputs.scales == nullptr) ||
      (outputs.columnwise_codes != nullptr && outputs.columnwise_scales == nullptr)) {
    return Status::bad_option;
  }
  with_nearest_even([&] {
    const float encode_scale = nvfp4_encode_scale(amax);
    Nvfp4Recipe recipe;
    recipe.amax_to_scale = encode_scale * (1 / largest_value<Format::e2m1>);
    nvfp4_reciprocals(Backend{}, 1 / encode_scale, recipe.reciprocals);
    if (outputs.codes != nullptr) {
      nvfp4_share<M>(Backend{}, recipe, values, {outputs.codes, outputs.scales, rowwise, 1, 0},
                     options, pe);
    }
    if (outputs.columnwise_codes != nullptr) {
      const Nvfp4Target target{outputs.columnwise_codes, outputs.columnwise_scales, columnwise,
                               rowwise.value_stride, 1};
      nvfp4_share<M>(Backend{}, recipe, values, target, options, pe);
    }
  });
  return Status::ok;
}

template <class Backend, class In, class Sync>
Status measure_amax(const In* values, const MatrixShape& shape, float* amax, float* scratch, Pe pe,
                    Sync& sync) {
  if (!can_meet<Sync>(pe)) return Status::bad_pe;
  if (amax == nullptr || scratch == nullptr) return Status::bad_option;
  const MatrixShape input{shape.rows, shape.columns, shape.value_stride};
  const Status status = check_call(input, Format::e2m1, pe, values);
  if (status != Status::ok || is_empty(shape)) return status;
  const float found =
      combine_amax(amax_of_share<true>(Backend{}, values, input, pe), scratch, pe, sync);
  if (pe.index == 0) *amax = found;
  sync();
  return Status::ok;
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
