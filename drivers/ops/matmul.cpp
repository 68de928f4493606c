/// `matmul`: every scaling, operand format and result type, for the TYPE's kinds of operand.
#include "mxkit/matmul.hpp"

#include "mxkit/pack.hpp"
#include "quantized_input.hpp"

namespace mxkit::driver {
namespace {

/// Named as in types.mk. Only `mixed` and `packed` have plain A.
enum class Operands : std::uint8_t { alike, int8, mixed, packed };
constexpr Operands operands = Operands::MXKIT_TYPE_operands;

/// On several PEs, a view that may have an amax gets the one behind its tensor scale instead.
template <class View>
View with_tensor_scale(View view, const char* key) {
  view.tensor_scale = real(key);
  const float amax = mxkit::detail::unfused_product(view.tensor_scale, mxkit::detail::nvfp4_range);
  if (mxkit::detail::spec_of(view.scheme.scaling).has_amax && pe_count() > 1 && amax > 0 &&
      nvfp4_operand_scale(&amax) == view.tensor_scale) {
    view.amax = amax;
    view.tensor_scale = -1;
  }
  return view;
}

QuantizedView read_a() {
  Scheme scheme = read_scheme(has("a-scaling") ? "a-scaling" : "scaling", "a-dtype");
  scheme.scale_layout = choice<ScaleLayout>("a-scale-layout");
  return with_tensor_scale(read_matrix(scheme, size_argument("m"), size_argument("k"),
                                       is("a-kernel", "nontail"), "", "a_scale"),
                           "scale-a");
}

template <class In>
ValueView<In> read_plain_a() {
  MatrixShape shape{size_argument("m"), size_argument("k")};
  const In* values = input<In>(pitch_values(shape));
  return {values, shape, real("scale-a")};
}

template <Operands Kind>
auto read_b() {
  Scheme scheme = read_scheme("scaling", "b-dtype");
  const std::size_t n = size_argument("n");
  const std::size_t k = size_argument("k");
  if constexpr (Kind == Operands::packed) {
    require("b-kernel", "packed");
    const std::size_t bytes = packed_bytes({.scheme = scheme, .shape = MatrixShape{n, k}});
    return with_tensor_scale(PackedView{input<std::uint8_t>(bytes, "b"), scheme, n, k}, "scale-b");
  } else {
    if (is("b-kernel", "packed")) refuse("b-kernel");
    scheme.scale_layout = choice<ScaleLayout>("b-scale-layout");
    return with_tensor_scale(read_matrix(scheme, n, k, is("b-kernel", "nontail"), "b", "b_scale"),
                             "scale-b");
  }
}

template <class C, class D, class A>
void multiply(const A& a) {
  const auto b = read_b<operands>();
  const std::size_t n = size_argument("n");
  const Pitch result = pitch_of(size_argument("m"), n);
  const MatmulOptions options{.alpha = real("alpha"),
                              .beta = real("beta"),
                              .scale_c = real("scale-c"),
                              .scale_d = real("scale-d"),
                              .bias = is("bias", "yes") ? input<float>(n, "bias") : nullptr,
                              .result_stride = stride_argument(result)};
  // Under a beta of 0, C is there but must not be read.
  const C* c = options.beta != 0 ? input<C>(result, "c") : scratch<C>(n);
  D* d = output<D>(result);
  auto* amax = output<float>(1, "amax");
  auto* workspace = scratch<float>(matmul_workspace_floats(a, b, pe_count()));
  auto* found = scratch<float>(1);
  launch([&](Pe pe) {
    const Status status = matmul(a, b, options, c, d, found, workspace, pe, Barrier{pe});
    // It must be ready on every PE, not only on the one that wrote it.
    if (pe.index + 1 == pe.count) *amax = *found;
    return status;
  });
}

bool is_value_type(const char* key) {
  return is(key, "bf16") || is(key, "fp16") || is(key, "fp32");
}

template <class A>
void multiply_into_any(const A& a) {
  if (is_value_type("out-dtype"))
    return with_value_type("out-dtype", [&]<class D>() { multiply<D, D>(a); });
  with_choice<Format>("out-dtype", [&]<Format F>() {
    if constexpr (supports_per_tensor(F)) {
      multiply<Bf16, Fp8<F>>(a);
    } else {
      refuse("out-dtype");
    }
  });
}

template <Operands Kind>
void multiply_any() {
  if constexpr (Kind == Operands::mixed || Kind == Operands::packed) {
    if (is_value_type("a-dtype"))
      return with_value_type("a-dtype", []<class In>() { multiply_into_any(read_plain_a<In>()); });
  }
  multiply_into_any(read_a());
}

}  // namespace

void run_case() {
  require("op", "matmul");
  try_unaligned_buffers();
  try_rounding_modes();
  multiply_any<operands>();
}

}  // namespace mxkit::driver
