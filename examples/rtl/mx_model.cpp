/// mxkit's scalar kernel as a DPI-C function. SystemVerilog's packed vectors arrive as
/// little-endian words, so element 0 comes first.
#include <mxkit/mx_quantize.hpp>

extern "C" int mx_quantize_block(const void* values, unsigned count, void* codes,
                                 std::uint8_t* scale) {
  using namespace mxkit;
  // The kernels' blocks are of 32 or more, but a shorter row is one block too.
  const MatrixShape shape{.rows = 1, .columns = count};
  const Status status = mx_quantize_tail<Format::e4m3, Rule::ocp>(
      static_cast<const Bf16*>(values), static_cast<std::uint8_t*>(codes), scale, shape,
      {.scale_layout = ScaleLayout::dense});
  return static_cast<int>(status);
}
