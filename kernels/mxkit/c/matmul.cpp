/// The C interface's matrix multiplies. Its parts are the kinds of A.
#include "mxkit/matmul.hpp"

#include "mxkit/c/kernels.hpp"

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
constexpr bool stored = false, packed = true;

template <class A, class B, class D, class Weights>
Status multiply_into(const MatmulCall& call, const Weights& b, const Caller& caller) {
  const auto* c = static_cast<const AddendOf<D>*>(call.c);
  auto* d = static_cast<D*>(call.d);
  const auto with = [&](const auto& a) {
    if constexpr (std::is_same_v<B, any>) {
      return matmul(a, b, call.options, c, d, call.amax_d, call.workspace, caller.pe, caller);
    } else {
      return matmul<A::scheme, B::scheme>(a, b, call.options, c, d, call.amax_d, call.workspace,
                                          caller.pe, caller);
    }
  };
  if constexpr (is_value_type<A>) {
    return with(ValueView<A>{static_cast<const A*>(call.a.values), call.a.shape,
                             call.a.codes.tensor_scale});
  } else {
    return with(call.a.codes);
  }
}

template <class A, class B, bool Packed>
Status multiply(const MatmulCall& call, const Caller& caller) {
  const auto into = [&]<class D>(D) {
    if constexpr (Packed) {
      return multiply_into<A, B, D>(call, call.b.packed, caller);
    } else {
      return multiply_into<A, B, D>(call, call.b.codes, caller);
    }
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

}  // namespace
}  // namespace mxkit::detail::c

using namespace mxkit::detail::c;

#define MXKIT_DETAIL_DEFINE(a, b, storage)                             \
  const mxkit_matmul_kernel mxkit_detail_matmul_##a##_##b##_##storage{ \
      mxkit::detail::is_value_type<a> ? type_of<a> : of_codes, storage, multiply<a, b, storage>};
MXKIT_DETAIL_PART(MATMUL, MXKIT_PART)(MXKIT_DETAIL_DEFINE)
