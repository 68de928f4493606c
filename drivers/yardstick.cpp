/// The loops that `mxkit bench` measures kernels against. None computes anything of use.
#include "mxkit/driver_arguments.hpp"

#ifdef __x86_64__
#include "yardstick/avx2.hpp"
#else
#include "yardstick/rvv.hpp"
#endif

namespace mxkit::driver {

void run_case() {
  const std::size_t count = size_argument("count");
  if (is("loop", "vfmacc")) return launch([&](Pe) { multiply_add_only(count); });
  if (is("loop", "vwmacc")) return launch([&](Pe) { multiply_add_bytes_only(count); });
  require("loop", "floor");
  with_value_type("in-dtype", [&]<class In>() {
    const In* values = scratch<In>(count);
    auto* bytes = scratch<std::uint8_t>(count);
    launch([&](Pe) { narrow_only(values, bytes, count); });
  });
}

}  // namespace mxkit::driver
