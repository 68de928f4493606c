/// A kernel from outside the tree, and its driver: bf16 to e4m3 along rows, under the OCP rule.
/// It is written to be read. Replace `my_kernel` with yours.
#include <bit>

#include "mxkit/driver_arguments.hpp"

namespace {

using std::size_t;
using std::uint16_t;
using std::uint32_t;
using std::uint8_t;

constexpr size_t block_size = 32;

/// Rounds to nearest even and saturates at 448.
uint8_t to_e4m3(float value) {
  const uint32_t sign = std::bit_cast<uint32_t>(value) >> 31 << 7;
  const uint32_t bits = std::bit_cast<uint32_t>(value) & 0x7FFFFFFF;
  const auto magnitude = std::bit_cast<float>(bits);
  if (magnitude >= 448) return sign | 0x7E;
  // One ulp of 2^14 is the subnormal step, so the sum does the rounding.
  if (magnitude < 0x1p-6F) return sign | (std::bit_cast<uint32_t>(magnitude + 0x1p14F) & 0xF);
  const uint32_t tie_to_even = (bits >> 20) & 1;
  return sign | (((bits + 0x7FFFF + tie_to_even) >> 20) - (120 << 3));
}

uint8_t quantize_block(const uint16_t* values, uint8_t* codes, size_t count) {
  uint32_t exponent = 0;
  for (size_t i = 0; i < count; ++i) {
    const uint32_t field = (values[i] >> 7) & 0xFF;
    if (field > exponent) exponent = field;
  }
  const uint32_t scale = exponent > 8 ? exponent - 8 : 0;
  const auto factor = std::bit_cast<float>((254 - scale) << 23);
  for (size_t i = 0; i < count; ++i) {
    const auto value = std::bit_cast<float>(uint32_t{values[i]} << 16);
    codes[i] = exponent == 0xFF ? 0x7F : to_e4m3(value * factor);
  }
  return exponent == 0xFF ? 0xFF : scale;
}

/// The PEs take rows in turn.
void my_kernel(const uint16_t* values, uint8_t* codes, uint8_t* scales, size_t rows, size_t columns,
               mxkit::Pe pe) {
  const size_t blocks = (columns + block_size - 1) / block_size;
  const size_t pitch = blocks + (blocks % 2);
  for (size_t row = pe.index; row < rows; row += pe.count) {
    for (size_t block = 0; block < blocks; ++block) {
      const size_t first = (row * columns) + (block * block_size);
      const size_t left = columns - (block * block_size);
      scales[(row * pitch) + block] =
          quantize_block(values + first, codes + first, left < block_size ? left : block_size);
    }
    if (pitch != blocks) scales[(row * pitch) + blocks] = 0;
  }
}

}  // namespace

void mxkit::driver::run_case() {
  require("op", "mx-quant");
  require("algo", "ocp");
  require("in-dtype", "bf16");
  require("dtype", "e4m3");
  require("block-size", "32");
  require("scale-layout", "compact");
  require("nan-fill", "nan");
  const auto shape = mx_shape<MatrixShape>();
  const auto* values = input<uint16_t>(shape.rows * shape.columns);
  uint8_t* codes = output(code_bytes(Format::e4m3, shape));
  uint8_t* scales = output(mx_scale_bytes(shape), "scale");
  launch([&](Pe pe) { my_kernel(values, codes, scales, shape.rows, shape.columns, pe); });
}
