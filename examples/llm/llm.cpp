/// Greedy text generation with a Llama-style model whose weights come from `mxkit export`.
#include "mxkit/driver.hpp"
#include "mxkit/platform.hpp"
#include "transformer.hpp"

namespace {

using namespace mxkit;
using namespace mxkit::driver;

/// Not through `input`, which keeps a second copy.
const std::uint8_t* load_weights() {
  std::uint8_t* blob = platform::allocate(WEIGHTS_BYTES, platform::Edge::end);
  if (blob == nullptr) llm::fail("the weights do not fit in memory");
  const std::int64_t size = platform::read_file("weights.bin", blob, WEIGHTS_BYTES);
  if (size < 0) llm::fail("cannot read weights.bin");
  if (const char* problem = weights_check(blob, static_cast<std::size_t>(size))) llm::fail(problem);
  return blob;
}

}  // namespace

void mxkit::driver::run_case() {
  const std::size_t prompt_length = size_argument("prompt");
  const std::size_t positions = prompt_length + size_argument("tokens");
  const llm::Model model{load_weights(), size_argument("layers"), size_argument("heads"),
                         real("epsilon")};
  const llm::Memory memory{.rotations = input<float>(positions * model.head_size, "rotations"),
                           .activations = output<float>(model.floats_in_a_step(), "activations"),
                           .codes = scratch<std::uint8_t>(model.hidden),
                           .scales = scratch<std::uint8_t>(model.hidden),
                           .residual = scratch<float>(model.hidden),
                           .keys = scratch<float>(model.layers * positions * model.key_size),
                           .values = scratch<float>(model.layers * positions * model.key_size),
                           .attention = scratch<float>(model.heads * (model.head_size + positions)),
                           .workspace = scratch<float>(model.workspace_floats(pe_count())),
                           .positions = positions};
  const auto* prompt = input<std::int32_t>(prompt_length, "prompt");
  const std::size_t end_count = size_argument("ends");
  const auto* ends = input<std::int32_t>(end_count, "ends");
  auto* words = output<std::int32_t>(positions - prompt_length, "tokens");

  launch([&](Pe pe) {
    llm::Transformer transformer(model, memory, pe, Barrier{pe});
    for (std::size_t at = 0; at + 1 < prompt_length; ++at) transformer.read(prompt[at], at);
    std::int32_t word = prompt[prompt_length - 1];
    bool has_ended = false;
    for (std::size_t at = prompt_length; at < positions; ++at) {
      if (!has_ended) {
        transformer.read(word, at - 1);
        word = transformer.likeliest_word();
        for (std::size_t end = 0; end < end_count; ++end) has_ended |= word == ends[end];
      }
      if (pe.index == 0) words[at - prompt_length] = word;
    }
  });
}
