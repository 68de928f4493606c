/// `matmul`: every scaling, operand format and result type, for the TYPE's kinds of operand.
#include "matmul_calls.hpp"

namespace mxkit::driver {
namespace {

/// Named as in types.mk. `alike` and `int8` have no plain A.
enum class Operands : std::uint8_t { alike, int8, mixed, packed, grouped };
constexpr Operands operands = Operands::MXKIT_TYPE_operands;

template <class C, class D, class A, class Call>
void multiply(const A& a, const Call& call) {
  const std::size_t n = size_argument("n");
  const Pitch result = pitch_of(size_argument("m"), n);
  const MatmulOptions options{
      .alpha = real("alpha"),
      .beta = real("beta"),
      .scale_c = real("scale-c"),
      .scale_d = real("scale-d"),
      .bias = is("bias", "yes") ? input<float>({call.bias_rows, n, n}, "bias") : nullptr,
      .result_stride = stride_argument(result),
      .workspace_floats = call.workspace_floats};
  // Under a beta of 0, C is there but must not be read.
  const C* c = options.beta != 0 ? input<C>(result, "c") : scratch<C>(n);
  D* d = output<D>(result);
  auto* amax = output<float>(1, "amax");
  auto* found = scratch<float>(1);
  launch([&](Pe pe) {
    const Status status = call(a, options, c, d, found, pe);
    // It must be ready on every PE, not only on the one that wrote it.
    if (pe.index + 1 == pe.count) *amax = *found;
    return status;
  });
}

bool is_value_type(const char* key) {
  return is(key, "bf16") || is(key, "fp16") || is(key, "fp32");
}

template <class Call, class A>
void multiply_into_any(const A& a) {
  const Call call(a);
  if (is_value_type("out-dtype"))
    return with_value_type("out-dtype", [&]<class D>() { multiply<D, D>(a, call); });
  with_choice<Format>("out-dtype", [&]<Format F>() {
    if constexpr (supports_per_tensor(F)) {
      multiply<Bf16, Fp8<F>>(a, call);
    } else {
      refuse("out-dtype");
    }
  });
}

template <class Call, bool HasPlainA>
void multiply_any_a() {
  if constexpr (HasPlainA) {
    if (is_value_type("a-dtype")) {
      return with_value_type("a-dtype",
                             []<class In>() { multiply_into_any<Call>(read_plain_a<In>()); });
    }
  }
  multiply_into_any<Call>(read_a());
}

template <Operands Kind>
void multiply_any() {
  if constexpr (Kind == Operands::grouped) {
    if (is("b-kernel", "packed")) return multiply_any_a<GroupedCall<PackedView>, true>();
    multiply_any_a<GroupedCall<QuantizedView>, true>();
  } else {
    if (has("experts")) refuse("experts");
    using B = std::conditional_t<Kind == Operands::packed, PackedView, QuantizedView>;
    multiply_any_a<PlainCall<B>, Kind == Operands::mixed || Kind == Operands::packed>();
  }
}

}  // namespace

void run_case() {
  require("op", "matmul");
  try_unaligned_buffers();
  try_rounding_modes();
  multiply_any<operands>();
}

}  // namespace mxkit::driver
