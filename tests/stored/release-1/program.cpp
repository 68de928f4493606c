/// A program of release 1. It prints each check that fails, and exits with their number.
#include <array>
#include <cstdio>
#include <cstring>
#include <vector>

#include "mxkit/capabilities.hpp"
#include "mxkit/code_bytes.hpp"
#include "mxkit/dequantize.hpp"
#include "mxkit/fp8_delayed.hpp"
#include "mxkit/matmul.hpp"
#include "mxkit/mx_layout.hpp"
#include "mxkit/mx_quantize.hpp"
#include "mxkit/mxkit.hpp"
#include "mxkit/nvfp4_layout.hpp"
#include "mxkit/nvfp4_quantize.hpp"
#include "mxkit/types.hpp"

namespace {

using namespace mxkit;
using Bytes = std::vector<std::uint8_t>;
using Floats = std::vector<float>;

static_assert(format_bits(Format::e3m2) == 6 && supports_per_tensor(Format::e5m2fnuz));
static_assert(supports_mx(Format::e2m1, Rule::dynamic_range, Round::floor));
static_assert(!supports_mx(Format::e1m2, Rule::cublas) && supports_nvfp4(Round::stochastic));
static_assert(supports_value<Bf16> && (uses_rvv || sizeof(Fp16) == 2));
static_assert(genre_format(Genre::nanoo, true) == Format::e5m2fnuz);
static_assert(code_bytes(Format::e2m1, NonTailShape{2, 3, 1, 5}) == 18);
static_assert(mx_scale_offset(MatrixShape{2, 96}, {32, ScaleLayout::swizzled}, 1, 2) == 18);
static_assert(nvfp4_scale_bytes({1, 3}) == 512 && mx_scale_bytes(MatrixShape{3, 96}) == 12);
static_assert(static_cast<int>(Format::e1m2) == 7 && static_cast<int>(Rule::even) == 5);
static_assert(static_cast<int>(ScaleLayout::padded) == 4 && static_cast<int>(Scaling::nvfp4) == 2);
static_assert(static_cast<int>(Status::bad_option) == 5 && static_cast<int>(Round::floor) == 2);

int checks = 0;
int failures = 0;

void expect(bool holds, const char* what) {
  ++checks;
  if (!holds) std::printf("failed: %s\n", what);
  failures += holds ? 0 : 1;
}

void expect_ok(Status status, const char* what) { expect(status == Status::ok, what); }

void mx() {
  const Floats values{0.5F, 6, -1, 3};
  Bytes codes(2);
  Bytes scales(4);
  Floats back(4);
  const MxOptions options{32, ScaleLayout::compact, NanFill::zero, 0, 6};
  expect_ok(mx_quantize_tail<Format::e2m1, Rule::ocp, Round::rint, DefaultConvert>(
                values.data(), codes.data(), scales.data(), {2, 2}, options, Pe{0, 1}),
            "tail");
  expect(codes == Bytes{0x71, 0x7C} && scales == Bytes{0x7F, 0, 0x7E, 0}, "tail bytes");
  expect_ok(
      mx_dequantize<Format::e2m1>(codes.data(), scales.data(), back.data(), MatrixShape{2, 2}),
      "dequantise");
  expect(back == values, "dequantised values");

  const NonTailShape columns{.length = 2, .columns = 2};
  expect_ok(mx_quantize_nontail<Format::e2m1>(values.data(), codes.data(), scales.data(), columns),
            "non-tail");
  expect(codes == Bytes{0x74, 0x5E} && scales == Bytes{0x7D, 0x7F, 0, 0}, "non-tail bytes");
  expect_ok(mx_dequantize<Format::e2m1>(codes.data(), scales.data(), back.data(), columns, {}, {}),
            "non-tail dequantise");
  expect(back == values, "non-tail dequantised values");

  const Bf16 three{0x4040};
  expect_ok(mx_quantize_tile<Format::e4m3>(&three, codes.data(), scales.data(), MatrixShape{1, 1}),
            "tile");
  expect(codes[0] == 0x7C && scales[0] == 0x78, "tile bytes");
  const Status refused =
      mx_quantize_tail<Format::e4m3>(&three, codes.data(), scales.data(), {1, 1}, {48});
  expect(refused == Status::bad_block_size && std::strlen(describe(refused)) > 2, "a refusal");
}

void nvfp4() {
  const Floats values{3, 1.5F, -0.5F};
  float amax = 0;
  float slot = 0;
  expect_ok(nvfp4_amax(values.data(), {1, 3}, &amax, &slot, {}, NoSync{}), "amax");
  expect(amax == 3, "amax value");

  amax = 5.25F;
  Bytes codes(2);
  Bytes scales(1);
  Bytes columnwise(3);
  Bytes columnwise_scales(3);
  const Nvfp4Options options{Nvfp4Scaling::one_d, ScaleLayout::dense, 0};
  const Nvfp4Outputs outputs{codes.data(), scales.data(), columnwise.data(),
                             columnwise_scales.data(), 1};
  expect_ok(nvfp4_quantize<Round::rint>(values.data(), &amax, outputs, {1, 3}, options), "NVFP4");
  expect(codes == Bytes{0x57, 0x0A} && scales[0] == 0x78, "NVFP4 bytes");
  expect(columnwise == Bytes{0x07, 0x07, 0x0F}, "columnwise bytes");
  Floats back(3);
  expect_ok(nvfp4_dequantize(codes.data(), scales.data(), &amax, back.data(), {1, 3}, options),
            "NVFP4 dequantise");
  expect(back == values, "NVFP4 dequantised values");

  const MatmulOperand operand{codes.data(),
                              Format::e2m1,
                              nvfp4_operand_scale(&amax),
                              scales.data(),
                              ScaleLayout::dense,
                              false,
                              2};
  const MatmulProblem problem{1, 1, 3, operand, operand, Scaling::nvfp4};
  Floats workspace(matmul_workspace_floats(problem, 1));
  float d = 0;
  expect_ok(matmul(problem, nullptr, &d, nullptr, workspace.data()), "NVFP4 product");
  expect(d == 11.5F, "NVFP4 product's value");
}

void fp8() {
  const Floats values{7, -1};
  std::array<float, 2> scales{1, 1};
  std::array<float, 2> histories{};
  const auto state = [&](std::size_t at) {
    return Fp8State{&scales[at], &histories[at], &scales[at], &histories[at], 1};
  };
  Bytes a(2);
  Bytes b(2);
  Floats workspace(fp8_dot_workspace_floats(1, 1, 2));
  expect_ok(fp8_cast<Format::e4m3>(values.data(), a.data(), {1, 2}, state(0), workspace.data()),
            "cast");
  expect(a == Bytes{0x4E, 0xB8} && histories[0] == 7, "cast bytes");

  float d = 0;
  float amax = 0;
  const Fp8DotOperand<float> first{values.data(), a.data(), 1, state(0)};
  const Fp8DotOperand<float> second{values.data(), b.data(), 1, state(1)};
  expect_ok(fp8_dot<Genre::ocp, false>(first, second, 2, &d, &amax, workspace.data()), "dot");
  expect(d == 50 && amax == 50, "dot's value");

  const float bias = 2;
  const Bf16 c{0x3F80};
  Fp8<Format::e4m3> result{};
  const MatmulProblem problem{.m = 1,
                              .n = 1,
                              .k = 2,
                              .a = {.codes = b.data(), .format = Format::e4m3, .tensor_scale = 2},
                              .b = {.codes = b.data(), .nontail = true, .code_stride = 1},
                              .scaling = Scaling::tensor,
                              .block_size = 32,
                              .alpha = 0.5F,
                              .beta = 3,
                              .scale_c = 4,
                              .scale_d = 0.25F,
                              .bias = &bias,
                              .result_stride = 1};
  expect_ok(matmul(problem, &c, &result, &amax, workspace.data(), Pe{}, [] {}), "product");
  expect(result.bits == 0x58 && amax == 64, "product's value");
}

}  // namespace

int main() {
  mx();
  nvfp4();
  fp8();
  std::printf("%d checks, %d failed\n", checks, failures);
  return failures;
}
