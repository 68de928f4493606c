/// NVFP4 with the Hadamard rotation: a PE's share of the bands, each rotated into a buffer from
/// which the plain quantiser reads.
#pragma once

#include "mxkit/detail/hadamard/scalar.hpp"
#include "mxkit/detail/nvfp4/loop.hpp"

#define MXKIT_DETAIL_OPERATOR hadamard
#include "mxkit/detail/include_backend.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// What this operator needs from a back end. A band has 16 rows.
template <class B, class In>
concept Rotates = requires(B backend, const Band<In>& band, Bf16* to) {
  // Writes the rotated rows, `widest_rotation` apart.
  rotate_band(backend, band, to);
  // The fp32 bits of their largest magnitude, skipping NaN.
  { rotated_amax(backend, band) } -> std::same_as<uint32_t>;
};

/// Calls `visit(band, top, first)` on the PE's share, in pieces of at most `widest` columns.
template <class In, class Visit>
void for_each_band(const In* values, const MatrixShape& shape, size_t widest, Pe pe, Visit visit) {
  const size_t stride = greater(shape.value_stride, shape.columns);
  for_each_piece(shape.rows / nvfp4_block, shape.columns, nvfp4_block, widest, pe,
                 [&](size_t number, size_t first, size_t count) {
                   const size_t top = number * nvfp4_block;
                   visit(Band<In>{values + (top * stride) + first, stride, nvfp4_block, count}, top,
                         first);
                 });
}

template <class Backend, class In>
uint32_t rotated_amax_of_share(const In* values, const MatrixShape& shape, Pe pe) {
  static_assert(Rotates<Backend, In>);
  uint32_t amax = 0;
  with_nearest_even([&] {
    for_each_band(values, shape, round_up(shape.columns, nvfp4_block), pe,
                  [&](const Band<In>& band, size_t, size_t) {
                    amax = greater(amax, rotated_amax(Backend{}, band));
                  });
  });
  return amax;
}

template <Round M, class Backend, class In>
[[gnu::noinline]] void quantize_rotated_bands(const In* values, float amax,
                                              const Nvfp4Outputs& outputs, const MatrixShape& shape,
                                              const Nvfp4Options& options, Pe pe) {
  Nvfp4Recipe<Bf16, M> recipe;
  fill_recipe<Backend>(recipe, amax, options);
  const Nvfp4Target down =
      padded_target<Backend>(outputs.columnwise_codes, outputs.columnwise_scales,
                             columnwise_shape(shape, outputs), 1, options.scale_layout, pe);
  for_each_band(
      values, shape, widest_rotation, pe, [&](const Band<In>& band, size_t top, size_t first) {
        Bf16 rotated[nvfp4_block * widest_rotation];
        uint8_t found[widest_rotation];
        rotate_band(Backend{}, band, rotated);
        nvfp4_band(Backend{}, recipe, Band<Bf16>{rotated, widest_rotation, band.rows, band.columns},
                   CodePlace{}, down.place.at(first, top), found);
        write_scales_across(Backend{}, down.map, down.scales, first, top / nvfp4_block, found,
                            band.columns);
      });
}

template <Round M, class Backend, class In>
Status quantize_rotated(const In* values, const float* amax, const float* columnwise_amax,
                        const Nvfp4Outputs& outputs, const MatrixShape& shape,
                        const Nvfp4Options& options, Pe pe) {
  static_assert(Rotates<Backend, In>);
  Status status = check_nvfp4(values, amax, outputs, shape, options, pe);
  if (status == Status::ok)
    status = check_nvfp4(values, columnwise_amax, outputs, shape, options, pe);
  if (status != Status::ok || is_empty(shape)) return status;
  if (shape.rows % nvfp4_block != 0 || outputs.columnwise_codes == nullptr)
    return Status::bad_option;
  with_nearest_even([&] {
    quantize_rotated_bands<M, Backend>(values, amax_or_zero(columnwise_amax), outputs, shape,
                                       options, pe);
  });
  if (outputs.codes == nullptr) return status;
  return quantize_both<M, Backend>(values, amax, {outputs.codes, outputs.scales}, shape, options,
                                   pe);
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
