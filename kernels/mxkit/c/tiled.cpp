/// The C interface's quantisers with a float scale for each tile.
#include "mxkit/c/kernels.hpp"
#include "mxkit/tiled_quantize.hpp"

namespace mxkit::detail::c {
namespace {

template <class In, Format F>
Status quantize(const void* values, uint8_t* codes, void* scales, mxkit_type scale_type,
                const MatrixShape& shape, TileShape tile, Pe pe) {
  const auto into = [&](auto* floats) {
    return tiled_quantize<F>(static_cast<const In*>(values), codes, floats, shape, tile, pe);
  };
  if (scale_type == MXKIT_BF16) return into(static_cast<Bf16*>(scales));
  if (scale_type == MXKIT_FP16) return into(static_cast<Fp16*>(scales));
  return into(static_cast<float*>(scales));
}

}  // namespace
}  // namespace mxkit::detail::c

using namespace mxkit;
using namespace mxkit::detail::c;

#define MXKIT_DETAIL_DEFINE(type, format)                                                      \
  const mxkit_tiled_kernel mxkit_detail_tiled_##type##_##format{type_of<type>, Format::format, \
                                                                quantize<type, Format::format>};
MXKIT_DETAIL_TILED_all(MXKIT_DETAIL_DEFINE)
