/// The C interface's matrix multiplies. Its parts are the kinds of A.
#include "mxkit/matmul.hpp"

#include "mxkit/c/layouts.hpp"
#include "mxkit/grouped_matmul.hpp"

namespace mxkit::detail::c {
namespace {

struct any {};
template <Scaling S, Format F>
struct Fixed {
  static constexpr FixedScheme scheme{S, F};
};
using mxint8 = Fixed<Scaling::mx, Format::int8>;
using mxfp4 = Fixed<Scaling::mx, Format::e2m1>;
using nvfp4 = Fixed<Scaling::nvfp4, Format::e2m1>;
using tiled_int8 = Fixed<Scaling::tiled, Format::int8>;
using tiled_e4m3 = Fixed<Scaling::tiled, Format::e4m3>;
constexpr bool stored = false, packed = true;

/// Tensors as the views that the kernels take.
template <bool Packed>
struct Views {
  const mxkit_tensor* all;

  auto operator[](size_t index) const {
    if constexpr (Packed) {
      return packed_view_of(all[index]);
    } else {
      return view_of(all[index]);
    }
  }
};

template <class A>
auto activations_of(const Operand& a) {
  if constexpr (is_value_type<A>) {
    return ValueView<A>{static_cast<const A*>(a.values), a.shape, a.codes.tensor_scale};
  } else {
    return a.codes;
  }
}

/// Returns `body(C, D)`, with the pointers of their own types.
template <class Body>
Status with_results(const MatmulCall& call, Body body) {
  const auto into = [&]<class D>(D) {
    return body(static_cast<const AddendOf<D>*>(call.c), static_cast<D*>(call.d));
  };
  switch (call.d_type) {
    case MXKIT_BF16: return into(Bf16{});
    case MXKIT_FP16: return into(Fp16{});
    case MXKIT_FP32: return into(0.0F);
    case MXKIT_E4M3: return into(Fp8<Format::e4m3>{});
    case MXKIT_E5M2: return into(Fp8<Format::e5m2>{});
    case MXKIT_E4M3FNUZ: return into(Fp8<Format::e4m3fnuz>{});
    case MXKIT_E5M2FNUZ: return into(Fp8<Format::e5m2fnuz>{});
    default: return Status::bad_option;
  }
}

template <class A, class B, bool Packed>
Status multiply(const MatmulCall& call, const mxkit_tensor& weights, const Caller& caller) {
  const auto a = activations_of<A>(call.a);
  const auto b = Views<Packed>{&weights}[0];
  return with_results(call, [&](const auto* c, auto* d) {
    if constexpr (std::is_same_v<B, any>) {
      return matmul(a, b, call.options, c, d, call.amax_d, call.workspace, caller.pe, caller);
    } else {
      return matmul<A::scheme, B::scheme>(a, b, call.options, c, d, call.amax_d, call.workspace,
                                          caller.pe, caller);
    }
  });
}

template <class A, class B, bool Packed>
Status multiply_grouped(const MatmulCall& call, const mxkit_tensor* weights, const Groups& groups,
                        const Caller& caller) {
  const auto a = activations_of<A>(call.a);
  const Views<Packed> experts{weights};
  return with_results(call, [&](const auto* c, auto* d) {
    if constexpr (std::is_same_v<B, any>) {
      return multiply_groups<Backend, Linked{}>(a, experts, groups, call.options, c, d, call.amax_d,
                                                call.workspace, caller.pe, caller);
    } else {
      return multiply_fixed_groups<Backend, A::scheme, B::scheme>(
          a, experts, groups, call.options, c, d, call.amax_d, call.workspace, caller.pe, caller);
    }
  });
}

template <class A, bool Packed>
constexpr Suits suits{is_value_type<A> ? type_of<A> : of_codes, Packed};

}  // namespace
}  // namespace mxkit::detail::c

using namespace mxkit::detail::c;

#define MXKIT_DETAIL_DEFINE(a, b, storage)                                                      \
  const mxkit_matmul_kernel mxkit_detail_matmul_##a##_##b##_##storage{suits<a, storage>,        \
                                                                      multiply<a, b, storage>}; \
  const mxkit_grouped_kernel mxkit_detail_grouped_##a##_##b##_##storage{                        \
      suits<a, storage>, multiply_grouped<a, b, storage>};
MXKIT_DETAIL_PART(MATMUL, MXKIT_PART)(MXKIT_DETAIL_DEFINE)
