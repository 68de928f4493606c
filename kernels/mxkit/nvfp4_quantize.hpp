/// NVFP4 quantise-and-transpose: e2m1 elements, an e4m3 scale for every 16, one fp32 tensor scale.
#pragma once

#include "mxkit/capabilities.hpp"
#include "mxkit/detail/amax.hpp"
#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/scalar/nvfp4.hpp"
#if MXKIT_DETAIL_RVV
#include "mxkit/detail/rvv/nvfp4.hpp"
#endif

namespace mxkit {

/// An output whose `codes` is null is left out. The columnwise one is [columns, rows].
struct Nvfp4Outputs {
  std::uint8_t* codes = nullptr;
  std::uint8_t* scales = nullptr;
  std::uint8_t* columnwise_codes = nullptr;
  std::uint8_t* columnwise_scales = nullptr;
  std::size_t columnwise_code_stride = 0;  ///< The rowwise stride is the shape's.
};

namespace detail {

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

}  // namespace detail

/// Measures the tensor's largest magnitude, skipping NaN. When it returns, on any PE, `*amax` is
/// ready. `scratch` holds one float a PE.
template <class Backend = detail::Backend, class In, class Sync = NoSync>
[[nodiscard]] Status nvfp4_amax(const In* values, const MatrixShape& shape, float* amax,
                                float* scratch, Pe pe = {}, Sync sync = {}) {
  if (!detail::can_meet<Sync>(pe)) return Status::bad_pe;
  if (amax == nullptr || scratch == nullptr) return Status::bad_option;
  const MatrixShape input{shape.rows, shape.columns, shape.value_stride};
  const Status status = detail::check_call(input, Format::e2m1, pe);
  if (status != Status::ok || shape.rows == 0 || shape.columns == 0) return status;
  const float found = detail::combine_amax(
      detail::amax_of_share<true>(Backend{}, values, input, pe), scratch, pe, sync);
  if (pe.index == 0) *amax = found;
  sync();
  return Status::ok;
}

/// `amax` points to the tensor's largest magnitude, which is neither negative nor NaN. A null
/// pointer means a tensor scale of 1. The bytes depend on neither the PE count nor VLEN.
template <Round M = Round::rint, class Backend = detail::Backend, class In>
[[nodiscard]] Status nvfp4_quantize(const In* values, const float* amax,
                                    const Nvfp4Outputs& outputs, const MatrixShape& shape,
                                    const Nvfp4Options& options = {}, Pe pe = {}) {
  static_assert(supports_value<In>, "mxkit: the input must be mxkit::Bf16, mxkit::Fp16 or float");
  static_assert(supports_nvfp4(M), "mxkit: NVFP4 rounds with Round::rint or Round::stochastic");
  const Status status = detail::check_nvfp4(shape, options.scale_layout, amax, pe);
  if (status != Status::ok) return status;
  const MatrixShape rowwise = detail::with_strides(shape, Format::e2m1);
  const MatrixShape columnwise = detail::with_strides(
      MatrixShape{shape.columns, shape.rows, 1, outputs.columnwise_code_stride}, Format::e2m1);
  if (columnwise.code_stride < (shape.rows + 1) / 2) return Status::bad_stride;
  if ((outputs.codes != nullptr && outputs.scales == nullptr) ||
      (outputs.columnwise_codes != nullptr && outputs.columnwise_scales == nullptr)) {
    return Status::bad_option;
  }
  detail::with_nearest_even([&] {
    const float encode_scale = detail::nvfp4_encode_scale(amax);
    detail::Nvfp4Recipe recipe;
    recipe.amax_to_scale = encode_scale * (1.0F / 6);
    nvfp4_reciprocals(Backend{}, 1 / encode_scale, recipe.reciprocals);
    if (outputs.codes != nullptr) {
      detail::nvfp4_share<M>(Backend{}, recipe, values,
                             {outputs.codes, outputs.scales, rowwise, 1, 0}, options, pe);
    }
    if (outputs.columnwise_codes != nullptr) {
      detail::nvfp4_share<M>(Backend{}, recipe, values,
                             {outputs.columnwise_codes, outputs.columnwise_scales, columnwise,
                              rowwise.value_stride, 1},
                             options, pe);
    }
  });
  return Status::ok;
}

}  // namespace mxkit
