/// A feed-forward layer of NVFP4 experts, of which each token takes the best two.
#include "model.hpp"
#include "mxkit/grouped_matmul.hpp"
#include "mxkit/mx_quantize.hpp"

namespace mxkit::driver {
namespace {

constexpr size_t experts = 6, chosen = 2;

/// Each token has `chosen` slots, its best expert's first. Sorted by expert they are the positions.
struct Routing {
  uint32_t* ends;
  uint32_t* token_at;
  uint32_t* slot_at;
  uint32_t* expert_in;

  explicit Routing(size_t slots)
      : ends(output<uint32_t>(experts + (3 * slots), "routing")),
        token_at(ends + experts),
        slot_at(token_at + slots),
        expert_in(slot_at + slots) {}

  void choose(const float* logits, uint32_t tokens) const {
    for (size_t token = 0; token < tokens; ++token, logits += experts) {
      uint32_t best = 0;
      for (uint32_t each = 1; each < experts; ++each)
        best = logits[each] > logits[best] ? each : best;
      uint32_t second = best == 0 ? 1 : 0;
      for (uint32_t each = 1; each < experts; ++each)
        second = each != best && logits[each] > logits[second] ? each : second;
      expert_in[chosen * token] = best;
      expert_in[(chosen * token) + 1] = second;
    }
    uint32_t position = 0;
    for (uint32_t expert = 0; expert < experts; ++expert) {
      for (uint32_t slot = 0; slot < chosen * tokens; ++slot) {
        if (expert_in[slot] != expert) continue;
        token_at[position] = slot / chosen;
        slot_at[position++] = slot;
      }
      ends[expert] = position;
    }
  }
};

}  // namespace

void run_case() {
  const Model model;
  constexpr FixedScheme of_a{Scaling::mx, Format::int8}, of_b{Scaling::nvfp4, Format::e2m1};
  const PackedView router = model.matrix("router.weight");
  PackedView up[experts];
  PackedView down[experts];
  for (size_t each = 0; each < experts; ++each) {
    up[each] = model.matrix("experts.up[0]", each);
    down[each] = model.matrix("experts.down[0]", each);
  }
  const size_t hidden = model.hidden, inner = up->n, slots = chosen * model.count;
  const Room room(slots * inner);
  const Routing routing(slots);
  auto* logits = scratch<float>((model.count * experts) + (slots * (inner + hidden)));
  float* middle = logits + (model.count * experts);
  float* results = middle + (slots * inner);
  // The largest A, by the largest B.
  const QuantizedView most{.scheme = {of_a.scaling, of_a.format},
                           .shape = MatrixShape{slots, inner}};
  const PackedView square{.scheme = up->scheme, .n = inner, .k = inner};
  auto* workspace = scratch<float>(matmul_workspace_floats(most, square, pe_count()) +
                                   grouped_matmul_workspace_floats(most, square, pe_count()));
  launch([&](Pe pe) {
    Steps step{pe};
    const auto quantized = [&](const float* values, MatrixShape shape) {
      return step(
          to_mx<of_a.format, Rule::rceil>(values, room.codes, room.scale_bytes(), shape, {}, pe));
    };
    model.embed(step, room);
    const QuantizedView x = quantized(model.x, {model.count, hidden});
    step(matmul<of_a, of_b>(x, router, {}, nullptr, logits, nullptr, workspace, pe, step.sync));
    if (pe.index == 0) routing.choose(logits, static_cast<uint32_t>(model.count));
    step.sync();
    const Groups gathered{routing.ends, experts, routing.token_at};
    step(grouped_matmul<of_a, of_b>(x, up, gathered, {}, nullptr, middle, nullptr, workspace, pe,
                                    step.sync));
    step.rectify(middle, slots * inner);
    const Groups scattered{routing.ends, experts, nullptr, routing.slot_at, slots};
    step(grouped_matmul<of_a, of_b>(quantized(middle, {slots, inner}), down, scattered, {}, nullptr,
                                    results, nullptr, workspace, pe, step.sync));
    for (size_t at = pe.index; at < model.count * hidden; at += pe.count) {
      const float* pair = results + (at / hidden * chosen * hidden) + (at % hidden);
      model.y[at] = (0.75F * pair[0]) + (0.25F * pair[hidden]);
    }
    return step.status;
  });
}

}  // namespace mxkit::driver
