/// The loops that `mxkit bench` measures kernels against. None computes anything of use.
#include "mxkit/detail/rvv/values.hpp"
#include "mxkit/driver_arguments.hpp"

namespace mxkit::driver {
namespace {

using namespace mxkit::detail::rvv;

/// The floor of any quantiser: load, narrow, store a byte.
template <class In>
void narrow_only(const In* values, std::uint8_t* bytes, std::size_t count) {
  constexpr int width = sizeof(In) == 2 ? m8 : m4;
  for_each_step(count, step_of<width>(), [&](std::size_t first, std::size_t vl) {
    const auto upper = narrow(load_bits<width>(values + first, 1, vl), 4 * sizeof(In), vl);
    if constexpr (sizeof(In) == 2) {
      store(bytes + first, upper, vl);
    } else {
      store(bytes + first, narrow(upper, 8, vl), vl);
    }
  });
}

/// The ceiling of a matrix multiply: independent multiply-adds on registers, `count` lanes in all.
/// They are `vfmacc` on `Floats`, and otherwise `vwmacc`, which sums bytes in 16 bits.
template <bool Floats>
void multiply_add_only(std::size_t count) {
  const std::size_t vl = Floats ? U32<m2>::lanes() : U8<m4>::lanes();
  for (std::size_t left = count / (24 * vl); left != 0; --left) {
    asm volatile(R"(
      .macro repeat width, lmul, multiply_add, scalar
        vsetvli zero, %[vl], \width, \lmul, ta, ma
        .rept 4
          .irp sum, v8, v12, v16, v20, v24, v28
            \multiply_add \sum, \scalar, v4
          .endr
        .endr
      .endm
      .if %[floats]; repeat e32, m4, vfmacc.vf, ft0; .else; repeat e8, m2, vwmacc.vx, %[vl]; .endif
      .purgem repeat
    )"
                 :
                 : [vl] "r"(vl), [floats] "i"(Floats ? 1 : 0)
                 : MXKIT_DETAIL_UPPER_VECTORS);
  }
}

}  // namespace

void run_case() {
  const std::size_t count = size_argument("count");
  if (is("loop", "vfmacc") && Rvv::has_vector_floats)
    return launch([&](Pe) { multiply_add_only<Rvv::has_vector_floats>(count); });
  if (is("loop", "vwmacc")) return launch([&](Pe) { multiply_add_only<false>(count); });
  require("loop", "floor");
  with_value_type("in-dtype", [&]<class In>() {
    const In* values = scratch<In>(count);
    auto* bytes = scratch<std::uint8_t>(count);
    launch([&](Pe) { narrow_only(values, bytes, count); });
  });
}

}  // namespace mxkit::driver
