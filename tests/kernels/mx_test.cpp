#include <sys/mman.h>

#include "support.hpp"

namespace mxkit::test {
namespace {

static_assert(supports_mx(Format::e5m2, Rule::cublas) && !supports_mx(Format::e2m1, Rule::cublas));
static_assert(!supports_mx(Format::e4m3, Rule::dynamic_range));
static_assert(supports_mx(Format::e1m2, Rule::even, Round::floor) &&
              !supports_mx(Format::e4m3, Rule::ocp, Round::floor));
static_assert(!supports_mx(Format::e4m3, Rule{6}) && !supports_mx(Format{9}, Rule::ocp) &&
              !supports_mx(Format::e2m1, Rule::ocp, Round{4}) && !supports_per_tensor(Format{9}));
static_assert(supports_mx(Format::int8, Rule::even) && !supports_mx(Format::int8, Rule::cublas) &&
              !supports_mx(Format::int8, Rule::ocp, Round::away) &&
              !supports_per_tensor(Format::int8));
static_assert(supports_value<Fp16> && !supports_value<double> && !supports_nvfp4(Round::floor));
static_assert(code_bytes(Format::e2m1, MatrixShape{3, 5}) == 9);
static_assert(code_bytes(Format::e4m3, MatrixShape{3, 5, 0, 8}) == 21);
static_assert(mx_scale_bytes(MatrixShape{3, 96}) == 12);
static_assert(mx_scale_bytes(NonTailShape{2, 65, 3, 7}, {32, ScaleLayout::dense}) == 126);
static_assert(mx_scale_bytes(MatrixShape{129, 160}, {32, ScaleLayout::swizzled}) == 2048);
#ifdef __riscv_vector
static_assert(uses_rvv && !uses_avx2);
#elif defined(__AVX2__)
static_assert(uses_avx2 && !uses_rvv && vectorizes_matmul(Format::int8, Format::e2m1) &&
              !vectorizes_matmul(Format::e2m1, Format::int8));
#endif

using Result = std::pair<Bytes, Bytes>;

template <Format F, Rule R, class Backend = detail::Backend, class In, class Shape>
Status call(const In* values, std::uint8_t* codes, std::uint8_t* scales, const Shape& shape,
            const MxOptions& options, Pe pe) {
  if constexpr (std::is_same_v<Shape, MatrixShape>) {
    return mx_quantize_tail<F, R, Round::rint, DefaultConvert, Backend>(values, codes, scales,
                                                                        shape, options, pe);
  } else {
    return mx_quantize_nontail<F, R, Round::rint, DefaultConvert, Backend>(values, codes, scales,
                                                                           shape, options, pe);
  }
}

template <Format F, Rule R = Rule::ocp, class Backend = detail::Backend, class In, class Shape>
Result quantize(const std::vector<In>& values, const Shape& shape, const MxOptions& options = {},
                unsigned count = 1) {
  Result result{Bytes(code_bytes(F, shape), poison), Bytes(mx_scale_bytes(shape, options), poison)};
  for (unsigned index = 0; index < count; ++index) {
    EXPECT_EQ((call<F, R, Backend>(values.data(), result.first.data(), result.second.data(), shape,
                                   options, {index, count})),
              Status::ok);
  }
  return result;
}

TEST(Mx, SubnormalsTiesAndSaturationHaveTheirKnownCodes) {
  const auto block = padded<float>(
      {256, 0x1p-10F, 0.0015F, 15 * 0x1p-10F, -0.0F, 464, 511, from_bits(0x3F880001)}, 32);
  const Bytes codes = padded<std::uint8_t>({0x78, 0x00, 0x01, 0x08, 0x80, 0x7E, 0x7E, 0x39}, 32);
  EXPECT_EQ(quantize<Format::e4m3>(block, MatrixShape{1, 32}), Result(codes, {0x7F, 0}));
  EXPECT_EQ(quantize<Format::e4m3>(block, NonTailShape{.length = 32, .columns = 1}),
            Result(codes, {0x7F, 0}));
}

TEST(Mx, Int8IsTwosComplementAndNeverWritesMinus128) {
  const auto block = padded<float>(
      {1, -1, -0.0F, -0x1p-7F, -0x3p-7F, 1.999F, -1.999F, 1 + 0x1p-7F, 1 + 0x1p-7F + 0x1p-23F}, 32);
  const Result expected(
      padded<std::uint8_t>({0x40, 0xC0, 0x00, 0x00, 0xFE, 0x7F, 0x81, 0x40, 0x41}, 32), {0x7F, 0});
  EXPECT_EQ(quantize<Format::int8>(block, MatrixShape{1, 32}), expected);
  EXPECT_EQ(quantize<Format::int8>(block, NonTailShape{.length = 32, .columns = 1}), expected);
}

TEST(Mx, Int8DecodesMinus128AndHasNoPerTensorScaling) {
  const Bytes codes{0x80, 0xFF, 0x7F};
  const Bytes scales{0x80, 0};
  std::vector<float> values(3);
  QuantizedView view{codes.data(), scales.data(), {Scaling::mx, Format::int8}, MatrixShape{1, 3}};
  ASSERT_EQ(dequantize(view, values.data()), Status::ok);
  EXPECT_EQ(values, (std::vector<float>{-4, -1 / 32.0F, 127 / 32.0F}));
  view.scheme.scaling = Scaling::tensor;
  EXPECT_EQ(dequantize(view, values.data()), Status::bad_option);
}

TEST(Mx, AnOddRowEndsInAZeroNibble) {
  const std::vector<float> values{0.5F, 6, -1, 6, -0.1F, 3};
  EXPECT_EQ((quantize<Format::e2m1, Rule::dynamic_range>(values, MatrixShape{2, 3})),
            Result({0x71, 0x0A, 0x87, 0x05}, {0x7F, 0, 0x7F, 0}));
}

TEST(Mx, EveryPeCountGivesTheScalarTwinsBytes) {
  const auto values = random_values<Bf16>(std::size_t{5} * 203, 1);
  const MatrixShape tail{5, 203};
  const NonTailShape nontail{.length = 35, .columns = 29};
  const MxOptions options{32, ScaleLayout::swizzled};
  const Result rows = quantize<Format::e2m1, Rule::ocp, Scalar>(values, tail, options);
  const Result columns = quantize<Format::e2m1, Rule::ocp, Scalar>(values, nontail, options);
  for (unsigned count = 1; count <= 64; ++count) {
    EXPECT_EQ(quantize<Format::e2m1>(values, tail, options, count), rows) << count;
    EXPECT_EQ(quantize<Format::e2m1>(values, nontail, options, count), columns) << count;
  }
}

TEST(Mx, FourPesWithBlocksOf128EachWriteAQuarter) {
  const std::vector<float> ones(std::size_t{256} * 128, 1);
  const auto check = [&](const auto& shape) {
    for (unsigned index = 0; index < 4; ++index) {
      Bytes codes(ones.size(), poison);
      Bytes scales(mx_scale_bytes(shape, {128}));
      ASSERT_EQ((call<Format::e4m3, Rule::ocp>(ones.data(), codes.data(), scales.data(), shape,
                                               {128}, {index, 4})),
                Status::ok);
      EXPECT_EQ(std::count(codes.begin(), codes.end(), 0x78), 8192);
    }
  };
  check(MatrixShape{1, ones.size()});
  check(NonTailShape{.length = 256, .columns = 128});
}

TEST(Mx, StridesPastFourGibibytesReachTheRightRows) {
  constexpr std::size_t rows = 3;
  constexpr std::size_t columns = 70;
  constexpr std::size_t stride = (std::size_t{1} << 32) + 6;
  constexpr std::size_t span = rows * stride * (sizeof(Bf16) + 1);
  void* region = mmap(nullptr, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(region, MAP_FAILED);
  auto* values = static_cast<Bf16*>(region);
  auto* codes = reinterpret_cast<std::uint8_t*>(values + (rows * stride));
  const auto dense = random_values<Bf16>(rows * columns, 2);
  for (std::size_t row = 0; row < rows; ++row) {
    for (auto* start :
         {reinterpret_cast<std::uint8_t*>(values + (row * stride)), codes + (row * stride)}) {
      ASSERT_EQ(mprotect(start - (reinterpret_cast<std::uintptr_t>(start) % 4096), 4096,
                         PROT_READ | PROT_WRITE),
                0);
    }
    std::copy_n(dense.data() + (row * columns), columns, values + (row * stride));
  }
  const auto check = [&](auto shape) {
    const Result expected = quantize<Format::e2m1>(dense, shape);
    shape.value_stride = shape.code_stride = stride;
    Bytes scales(expected.second.size());
    ASSERT_EQ((call<Format::e2m1, Rule::ocp>(values, codes, scales.data(), shape, {}, {})),
              Status::ok);
    Bytes gathered;
    for (std::size_t row = 0; row < rows; ++row) {
      gathered.insert(gathered.end(), codes + (row * stride),
                      codes + (row * stride) + (columns / 2));
      EXPECT_EQ(codes[(row * stride) + (columns / 2)], 0);
    }
    EXPECT_EQ(Result(gathered, scales), expected);
  };
  check(MatrixShape{rows, columns});
  check(NonTailShape{.length = rows, .columns = columns});
  munmap(region, span);
}

TEST(Mx, TheCallersRoundingModeChangesNothing) {
  auto values = random_values<float>(2048, 3, 50);
  values[0] = 7.3F;
  values[32] = 6;
  for (const float limit : {6.0F, 7.3F}) {
    const MxOptions options{.dst_type_max = limit};
    const auto run = [&] {
      return quantize<Format::e2m1, Rule::dynamic_range>(values, MatrixShape{4, 512}, options);
    };
    const Result expected = run();
    for (unsigned mode = 1; mode <= 4; ++mode)
      under_rounding_mode(mode, [&] { EXPECT_EQ(run(), expected); });
  }
}

TEST(Mx, BadArgumentsAndEmptyTensorsWriteNothing) {
  const std::vector<float> values(64, 1);
  Bytes out(128, poison);
  const auto status = [&](const auto& shape, const MxOptions& options, Pe pe = {}) {
    return call<Format::e4m3, Rule::ocp>(values.data(), out.data(), out.data() + 64, shape, options,
                                         pe);
  };
  const MatrixShape shape{2, 32};
  for (const std::size_t size : {0, 48, 1056})
    EXPECT_EQ(status(shape, {size}), Status::bad_block_size);
  EXPECT_EQ(status(shape, {}, {4, 4}), Status::bad_pe);
  EXPECT_EQ(status(shape, {}, {0, 0}), Status::bad_pe);
  EXPECT_EQ(status(shape, {32, ScaleLayout::padded}), Status::bad_layout);
  EXPECT_EQ(status(shape, {32, ScaleLayout{9}}), Status::bad_layout);
  EXPECT_EQ(status(shape, {.dst_type_max = 5}), Status::bad_option);
  EXPECT_EQ(status(shape, {.nan_fill = NanFill{2}}), Status::bad_option);
  const float* const no_values = nullptr;
  EXPECT_EQ(mx_quantize_tail<Format::e4m3>(no_values, out.data(), out.data(), shape),
            Status::bad_option);
  EXPECT_EQ(mx_quantize_tail<Format::e4m3>(values.data(), nullptr, out.data(), shape),
            Status::bad_option);
  EXPECT_EQ(mx_quantize_tail<Format::e4m3>(values.data(), out.data(), nullptr, shape),
            Status::bad_option);
  EXPECT_EQ(mx_quantize_tail<Format::e4m3>(no_values, nullptr, nullptr, {0, 32}), Status::ok);
  EXPECT_EQ(status(MatrixShape{2, 32, 31}, {}), Status::bad_stride);
  for (const ScaleLayout layout : {ScaleLayout::compact, ScaleLayout::swizzled}) {
    EXPECT_EQ(status(MatrixShape{0, 32}, {32, layout}), Status::ok);
    EXPECT_EQ(status(MatrixShape{3, 0}, {32, layout}), Status::ok);
    EXPECT_EQ(status(NonTailShape{1, 32, 1, 0}, {32, layout}), Status::ok);
    EXPECT_EQ(status(NonTailShape{1, 0, 1, 5}, {32, layout}), Status::ok);
  }
  EXPECT_EQ(out, Bytes(128, poison));
}

TEST(Mx, DequantisingWithStridesLeavesTheGapsAlone) {
  const Bytes codes{0x38, 0x7E, poison, 0x38, 0x7F};
  const Bytes scales{0x00, 0xFF};
  std::vector<float> values(5, 9);
  ASSERT_EQ(mx_dequantize<Format::e4m3>(codes.data(), scales.data(), values.data(),
                                        MatrixShape{2, 2, 3, 3}, {32, ScaleLayout::dense}),
            Status::ok);
  const float nan = from_bits(0x7FC00000);
  EXPECT_EQ(bytes_of(values),
            bytes_of<float>({from_bits(0x00400000), 448 * 0x1p-127F, 9, nan, nan}));
}

}  // namespace
}  // namespace mxkit::test
