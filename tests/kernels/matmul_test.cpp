#include "support.hpp"

namespace mxkit::test {
namespace {

TEST(Matmul, FollowsCublasLtsFormulaWithStridesAndCInPlace) {
  const Bytes a{0x38, 0x40, poison, 0x44, 0xC8};  // 1 2 / 3 -4
  const Bytes b{0x3C, 0x40, 0x38, 0x00};          // 1 2 / 0.5 0 in e5m2
  const std::vector<float> bias{100, 200};
  const MatmulProblem problem{.m = 2,
                              .n = 2,
                              .k = 2,
                              .a = {.codes = a.data(), .tensor_scale = 2, .code_stride = 3},
                              .b = {b.data(), Format::e5m2},
                              .alpha = 3,
                              .beta = 0.5F,
                              .scale_c = 4,
                              .bias = bias.data(),
                              .result_stride = 3};
  std::vector<float> d{1, 2, -7, 3, 4};
  std::vector<float> workspace(matmul_workspace_floats(problem));
  float amax = 0;
  ASSERT_EQ(matmul(problem, d.data(), d.data(), &amax, workspace.data()), Status::ok);
  EXPECT_EQ(d, (std::vector<float>{132, 207, -7, 76, 217}));
  EXPECT_EQ(amax, 217);
  EXPECT_EQ(matmul(problem, nullptr, d.data(), &amax, workspace.data()), Status::bad_option);
  EXPECT_EQ(matmul(problem, d.data(), d.data(), &amax, workspace.data(), {0, 2}), Status::bad_pe);
}

TEST(Matmul, NeitherPeCountNorRoundingModeChangesTheScalarTwinsBytes) {
  constexpr std::size_t m = 11;
  constexpr std::size_t n = 70;
  constexpr std::size_t k = 75;
  const auto values = random_values<Bf16>(n * k, 5, 100000);
  Bytes codes(n * k);
  Bytes scales(mx_scale_bytes(MatrixShape{n, k}));
  ASSERT_EQ(mx_quantize_tail<Format::e4m3>(values.data(), codes.data(), scales.data(), {n, k}),
            Status::ok);
  const MatmulOperand operand{codes.data(), Format::e4m3, 0.3F, scales.data()};
  const MatmulProblem problem{m, n, k, operand, operand, Scaling::mx};
  std::vector<float> workspace(matmul_workspace_floats(problem, 64), from_bits(0x7FC00000));
  std::vector<float> expected((m * n) + 1);
  ASSERT_EQ(matmul<Scalar>(problem, nullptr, expected.data(), &expected.back(), workspace.data()),
            Status::ok);
  ASSERT_GT(expected.back(), 0);
  for (const unsigned count : {1, 2, 3, 4, 64}) {
    std::vector<float> d(expected.size());
    run_together(count, [&](Pe pe, const Sync& sync) {
      Status status = Status::bad_pe;
      under_rounding_mode(count % 5, [&] {
        status = matmul(problem, nullptr, d.data(), &d.back(), workspace.data(), pe, sync);
      });
      return status;
    });
    EXPECT_EQ(bytes_of(d), bytes_of(expected)) << count;
  }
}

TEST(Matmul, ReadsNvfp4AsTheDefaultsWriteIt) {
  const std::vector<float> values{3, 1.5F, -0.5F};
  Bytes codes(2);
  Bytes scales(nvfp4_scale_bytes({1, 3}));
  ASSERT_EQ(nvfp4_quantize(values.data(), nullptr, {codes.data(), scales.data()}, {1, 3}),
            Status::ok);
  const MatmulOperand operand{codes.data(), Format::e2m1, nvfp4_operand_scale(nullptr),
                              scales.data()};
  const MatmulProblem problem{1, 1, 3, operand, operand, Scaling::nvfp4};
  std::vector<float> workspace(matmul_workspace_floats(problem));
  float d = 0;
  EXPECT_EQ(matmul(problem, nullptr, &d, nullptr, workspace.data()), Status::ok);
  EXPECT_EQ(d, 11.5F);
  EXPECT_EQ(fp8_cast<Format::e4m3>(values.data(), codes.data(), {1, 2}, {}, &d),
            Status::bad_option);
}

TEST(Matmul, AnEmptyKLeavesBetaTimesCPlusBias) {
  const float c = 4;
  const float bias = 2;
  for (const Scaling scaling : {Scaling::tensor, Scaling::mx, Scaling::nvfp4}) {
    const MatmulOperand none{.format = scaling == Scaling::tensor ? Format::e4m3 : Format::e2m1};
    const MatmulProblem problem{
        .m = 1, .n = 1, .a = none, .b = none, .scaling = scaling, .beta = 2.5F, .bias = &bias};
    std::vector<float> workspace(matmul_workspace_floats(problem));
    float d = 0;
    float amax = 0;
    EXPECT_EQ(matmul(problem, &c, &d, &amax, workspace.data()), Status::ok);
    EXPECT_EQ(d, 12);
    EXPECT_EQ(amax, 12);
  }
  float state = 7;
  float d = 1;
  float workspace = 0;
  const Fp8DotOperand<float> operand{.rows = 1, .state = {&state, &state, &state, &state, 1}};
  EXPECT_EQ(fp8_dot<Genre::ocp>(operand, operand, 0, &d, nullptr, &workspace), Status::ok);
  EXPECT_EQ(d, 0);
  EXPECT_EQ(state, 7);
}

TEST(Fp8Cast, CarriesItsStateInPlaceFromStepToStep) {
  float scale = 1;
  std::vector<float> history(3);
  const Fp8State state{&scale, history.data(), &scale, history.data(), history.size()};
  std::vector<float> scratch(2);
  const auto step = [&](float value) {
    const std::vector<float> values{value, -1};
    Bytes codes(2);
    run_together(2, [&](Pe pe, const Sync& sync) {
      return fp8_cast<Format::e4m3>(values.data(), codes.data(), {1, 2}, state, scratch.data(), pe,
                                    sync);
    });
    return codes;
  };
  EXPECT_EQ(step(7), (Bytes{0x4E, 0xB8}));
  EXPECT_EQ(step(14), (Bytes{0x7E, 0xE8}));
  EXPECT_EQ(scale, 1.0F / 64);
  EXPECT_EQ(step(2), (Bytes{0x68, 0xE0}));
  EXPECT_EQ(history, (std::vector<float>{2, 7, 14}));
}

}  // namespace
}  // namespace mxkit::test
