/// RMSNorm fused with MXFP8 quantisation, and its driver. The normalised values never reach the
/// output's memory: each tile of them goes from the stack straight to the quantiser.
#include <riscv_vector.h>

#include "mxkit/driver_arguments.hpp"
#include "mxkit/mx_quantize.hpp"

namespace {

using namespace mxkit;
using std::size_t;
using std::uint8_t;

constexpr size_t longest_tile = 1024;

struct Problem {
  const Bf16* values;
  const Bf16* weights;
  uint8_t* codes;
  uint8_t* scales;  ///< Dense.
  MatrixShape shape;
  MxOptions options;
  float epsilon;
};

vfloat32m4_t load(const Bf16* from, size_t vl) {
  const auto words = __riscv_vzext_vf2(__riscv_vle16_v_u16m2(&from->bits, vl), vl);
  return __riscv_vreinterpret_f32m4(__riscv_vsll(words, 16, vl));
}

/// 1 / sqrt(mean square + epsilon). Each lane sums its own squares, so the order of the sum, and
/// with it the last bits, depends on VLEN.
float inverse_rms(const Bf16* row, size_t columns, float epsilon) {
  const size_t lanes = __riscv_vsetvlmax_e32m4();
  auto squares = __riscv_vfmv_v_f_f32m4(0, lanes);
  for (size_t first = 0, vl = 0; first < columns; first += vl) {
    vl = __riscv_vsetvl_e32m4(columns - first);
    const auto values = load(row + first, vl);
    squares = __riscv_vfmacc_tu(squares, values, values, vl);
  }
  const auto sum = __riscv_vfredusum(squares, __riscv_vfmv_s_f_f32m1(0, 1), lanes);
  const auto mean = __riscv_vfdiv(sum, static_cast<float>(columns), 1);
  return 1 / __riscv_vfmv_f(__riscv_vfsqrt(__riscv_vfadd(mean, epsilon, 1), 1));
}

void normalize(const Bf16* values, const Bf16* weights, size_t count, float factor, float* to) {
  for (size_t first = 0, vl = 0; first < count; first += vl) {
    vl = __riscv_vsetvl_e32m4(count - first);
    // The product of two bf16 values is exact, so only the second multiplication rounds.
    const auto weighted = __riscv_vfmul(load(values + first, vl), load(weights + first, vl), vl);
    __riscv_vse32(to + first, __riscv_vfmul(weighted, factor, vl), vl);
  }
}

/// The PEs take rows in turn.
Status rmsnorm_mxfp8(const Problem& problem, Pe pe) {
  const size_t columns = problem.shape.columns;
  const size_t block = problem.options.block_size;
  const size_t step = longest_tile / block * block;
  float tile[longest_tile];
  for (size_t row = pe.index; row < problem.shape.rows; row += pe.count) {
    const Bf16* values = problem.values + (row * columns);
    const float factor = inverse_rms(values, columns, problem.epsilon);
    for (size_t first = 0; first < columns; first += step) {
      const size_t count = columns - first < step ? columns - first : step;
      normalize(values + first, problem.weights + first, count, factor, tile);
      const Status status = mx_quantize_tile<Format::e4m3>(
          tile, problem.codes + (row * columns) + first,
          problem.scales + mx_scale_offset(problem.shape, problem.options, row, first / block),
          MatrixShape{1, count}, problem.options);
      if (status != Status::ok) return status;
    }
  }
  return Status::ok;
}

}  // namespace

void mxkit::driver::run_case() {
  require("op", "rmsnorm-mxfp8");
  require("algo", "ocp");
  require("in-dtype", "bf16");
  require("dtype", "e4m3");
  require("scale-layout", "dense");
  const auto shape = mx_shape<MatrixShape>();
  const MxOptions options = mx_options();
  const Problem problem{.values = input<Bf16>(shape.rows * shape.columns),
                        .weights = input<Bf16>(shape.columns, "weight"),
                        .codes = output(code_bytes(Format::e4m3, shape)),
                        .scales = output(mx_scale_bytes(shape, options), "scale"),
                        .shape = shape,
                        .options = options,
                        .epsilon = real("epsilon")};
  launch([&](Pe pe) { return rmsnorm_mxfp8(problem, pe); });
}
