/// A feed-forward layer of FP8 in tiles of 128x128, whose activations have tiles of 1x128.
#include "model.hpp"
#include "mxkit/tiled_quantize.hpp"

namespace mxkit::driver {

void run_case() {
  const Model model;
  constexpr FixedScheme fp8{Scaling::tiled, Format::e4m3};
  const PackedView up = model.matrix("up.weight");
  const PackedView down = model.matrix("down.weight");
  const size_t inner = up.n;
  const Room room(model.count * inner);
  auto* middle = scratch<float>(model.count * inner);
  const auto floats_for = [&](const PackedView& weights) {
    const QuantizedView a{.scheme = {.scaling = fp8.scaling, .tile = {1, 128}},
                          .shape = MatrixShape{model.count, weights.k}};
    return matmul_workspace_floats(a, weights, pe_count());
  };
  auto* workspace = scratch<float>(floats_for(up) + floats_for(down));
  launch([&](Pe pe) {
    Steps step{pe};
    const auto multiply = [&](const float* values, const PackedView& weights, float* to) {
      const QuantizedView a = step(to_tiled<fp8.format>(values, room.codes, room.scales,
                                                        {model.count, weights.k}, {1, 128}, pe));
      step(matmul<fp8, fp8>(a, weights, {}, nullptr, to, nullptr, workspace, pe, step.sync));
    };
    model.embed(step, room);
    multiply(model.x, up, middle);
    step.rectify(middle, model.count * inner);
    multiply(middle, down, model.y);
    return step.status;
  });
}

}  // namespace mxkit::driver
