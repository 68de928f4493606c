/// The operands of a `matmul` case as views.
#pragma once

#include "mxkit/pack.hpp"
#include "quantized_input.hpp"

namespace mxkit::driver {

/// On several PEs, a view that may have an amax gets the one behind its tensor scale instead.
template <class View>
View with_tensor_scale(View view, float scale) {
  view.tensor_scale = scale;
  const float amax = mxkit::detail::unfused_product(scale, mxkit::detail::nvfp4_range);
  if (mxkit::detail::spec_of(view.scheme.scaling).has_amax && pe_count() > 1 && amax > 0 &&
      nvfp4_operand_scale(&amax) == scale) {
    view.amax = amax;
    view.tensor_scale = -1;
  }
  return view;
}

inline QuantizedView read_a() {
  Scheme scheme = read_scheme(has("a-scaling") ? "a-scaling" : "scaling", "a-dtype", "a-tile");
  scheme.scale_layout = choice<ScaleLayout>("a-scale-layout");
  const auto stack = read_matrices(scheme, size_argument("m"), size_argument("k"),
                                   is("a-kernel", "nontail"), {"", "a_scale", "a-scale-dtype"}, 1);
  return with_tensor_scale(stack.first, real("scale-a"));
}

template <class In>
ValueView<In> read_plain_a() {
  MatrixShape shape{size_argument("m"), size_argument("k")};
  const In* values = input<In>(pitch_values(shape));
  return {values, shape, real("scale-a")};
}

/// So many matrices B, without their tensor scales.
template <class View>
Stack<View> read_weights(std::size_t count) {
  Scheme scheme = read_scheme("scaling", "b-dtype");
  const std::size_t n = size_argument("n");
  const std::size_t k = size_argument("k");
  if constexpr (std::is_same_v<View, PackedView>) {
    require("b-kernel", "packed");
    const std::size_t bytes = packed_bytes({.scheme = scheme, .shape = MatrixShape{n, k}});
    const auto* first = stacked_input<std::uint8_t>({1, bytes, bytes}, count, "b");
    Stack<View> stack{{first, scheme, n, k}, bytes};
    if (mxkit::detail::spec_of(scheme.scaling).has_tiles())
      stack.scale_step = read_tile_scales(stack.first, n, k, "b_scale", "scale-dtype", count);
    return stack;
  } else {
    if (is("b-kernel", "packed")) refuse("b-kernel");
    scheme.scale_layout = choice<ScaleLayout>("b-scale-layout");
    return read_matrices(scheme, n, k, is("b-kernel", "nontail"), {"b", "b_scale"}, count);
  }
}

}  // namespace mxkit::driver
