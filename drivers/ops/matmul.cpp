/// `matmul`: every scaling, operand format and result type.
#include "mxkit/matmul.hpp"

#include "mxkit/driver_arguments.hpp"

namespace mxkit::driver {
namespace {

struct OperandKeys {
  const char* codes;
  const char* scales;
  const char* format;
  const char* scale;
  const char* layout;
  const char* kernel;
};

MatmulOperand read_operand(const MatmulProblem& problem, std::size_t lines,
                           const OperandKeys& keys) {
  const auto layout = choice<ScaleLayout>(keys.layout);
  MatmulOperand operand{.format = choice<Format>(keys.format),
                        .tensor_scale = real(keys.scale),
                        .scale_layout = layout,
                        .nontail = is(keys.kernel, "nontail")};
  MatrixShape tail{lines, problem.k};
  NonTailShape nontail{.length = problem.k, .columns = lines};
  const MxOptions options{problem.block_size, layout};
  const Pitch pitch =
      operand.nontail ? pitch_codes(nontail, operand.format) : pitch_codes(tail, operand.format);
  operand.codes = input<std::uint8_t>(pitch, keys.codes);
  operand.code_stride = stride_argument(pitch);
  if (problem.scaling == Scaling::nvfp4) {
    operand.block_scales =
        input<std::uint8_t>(nvfp4_scale_bytes(tail, {.scale_layout = layout}), keys.scales);
  } else if (problem.scaling == Scaling::mx) {
    operand.block_scales = input<std::uint8_t>(
        operand.nontail ? mx_scale_bytes(nontail, options) : mx_scale_bytes(tail, options),
        keys.scales);
  }
  return operand;
}

template <class C, class D>
void multiply() {
  MatmulProblem problem{.m = number("m"), .n = number("n"), .k = number("k")};
  problem.scaling = is("scaling", "tensor") ? Scaling::tensor
                    : is("scaling", "mx")   ? Scaling::mx
                                            : Scaling::nvfp4;
  if (problem.scaling == Scaling::mx) problem.block_size = number("block-size");
  problem.a = read_operand(problem, problem.m,
                           {"", "a_scale", "a-dtype", "scale-a", "a-scale-layout", "a-kernel"});
  problem.b = read_operand(problem, problem.n,
                           {"b", "b_scale", "b-dtype", "scale-b", "b-scale-layout", "b-kernel"});
  problem.alpha = real("alpha");
  problem.beta = real("beta");
  problem.scale_c = real("scale-c");
  problem.scale_d = real("scale-d");
  if (is("bias", "yes")) problem.bias = input<float>(problem.n, "bias");
  const Pitch result = pitch_of(problem.m, problem.n);
  problem.result_stride = stride_argument(result);
  // Under a beta of 0, C is there but must not be read.
  const C* c = problem.beta != 0 ? input<C>(result, "c") : scratch<C>(problem.n);
  D* d = output<D>(result);
  auto* amax = output<float>(1, "amax");
  auto* workspace = scratch<float>(matmul_workspace_floats(problem, pe_count()));
  auto* found = scratch<float>(1);
  launch([&](Pe pe) {
    const Status status = matmul(problem, c, d, found, workspace, pe, Barrier{pe});
    // It must be ready on every PE, not only on the one that wrote it.
    if (pe.index + 1 == pe.count) *amax = *found;
    return status;
  });
}

}  // namespace

void run_case() {
  require("op", "matmul");
  try_unaligned_buffers();
  try_rounding_modes();
  if (is("out-dtype", "bf16") || is("out-dtype", "fp16") || is("out-dtype", "fp32")) {
    return with_value_type("out-dtype", []<class D>() { multiply<D, D>(); });
  }
  with_choice<Format>("out-dtype", []<Format F>() {
    if constexpr (supports_per_tensor(F)) {
      multiply<Bf16, Fp8<F>>();
    } else {
      refuse("out-dtype");
    }
  });
}

}  // namespace mxkit::driver
