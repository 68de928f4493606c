/// The quantisers of training, held to the plain ones of which they are made.
#include "support.hpp"

namespace mxkit::test {
namespace {

using Ends = std::vector<std::uint32_t>;
constexpr Format fp8 = Format::e4m3;

static_assert(mx_grouped_scale_bytes(MatrixShape{230, 128}, 5) == 3480);
static_assert(mx_grouped_scale_bytes(NonTailShape{.length = 230, .columns = 24}, 5) == 384);

struct Stored {
  Bytes codes;
  Bytes scales;

  template <class Shape>
  Stored(const Shape& shape, std::size_t scale_bytes)
      : codes(code_bytes(fp8, shape), poison), scales(scale_bytes, poison) {}
  bool operator==(const Stored&) const = default;
};

template <class Shape>
Stored plain(const Bf16* values, const Shape& shape, const MxOptions& options) {
  Stored made(shape, mx_scale_bytes(shape, options));
  EXPECT_EQ(to_mx<fp8>(values, made.codes.data(), made.scales.data(), shape, options).status,
            Status::ok);
  return made;
}

TEST(Dual, WritesWhatTheTwoPlainKernelsDo) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  for (unsigned trial = 0; trial < 12; ++trial) {
    const std::size_t columns = 1 + (random() % 700);
    const BatchShape shape{1 + (random() % 2), 1 + (random() % 70), columns,
                           columns + (random() % 3), columns + (random() % 3)};
    const MxOptions options{32, trial % 2 == 0 ? ScaleLayout::swizzled : ScaleLayout::compact};
    const auto values = random_values<Bf16>(shape.matrices * shape.rows * shape.value_stride, trial,
                                            trial % 3 == 0 ? 997 : 1U << 30);
    Stored along(shape.rowwise(), mx_scale_bytes(shape.rowwise(), options));
    Stored down(shape.columnwise(), mx_scale_bytes(shape.columnwise(), options));
    run_together(1 + (trial % 5), [&](Pe pe, const Sync&) {
      return to_mx_dual<fp8>(values.data(), along.codes.data(), along.scales.data(),
                             down.codes.data(), down.scales.data(), shape, options, pe)
          .status;
    });
    EXPECT_EQ(along, plain(values.data(), shape.rowwise(), options)) << trial;
    EXPECT_EQ(down, plain(values.data(), shape.columnwise(), options)) << trial;
  }
}

TEST(Dual, BothViewsOfTilesHaveTheSameValues) {
  constexpr BatchShape shape{2, 40, 70};
  const auto values = random_values<Bf16>(std::size_t{2} * 40 * 70, 1, 1U << 30);
  Stored along(shape.rowwise(), mx_scale_bytes(shape.rowwise()));
  Bytes down(mx_scale_bytes(shape.columnwise()));
  const auto call = [&](const MxOptions& options) {
    return to_mx_square<fp8>(values.data(), along.codes.data(), along.scales.data(), down.data(),
                             shape, options);
  };
  EXPECT_EQ(call({64}).status, Status::bad_block_size);
  const MxDualQuantized made = call({});
  ASSERT_EQ(made.status, Status::ok);
  std::vector<float> one(values.size());
  std::vector<float> other(values.size(), 1);
  ASSERT_EQ(dequantize(made.rowwise, one.data()), Status::ok);
  ASSERT_EQ(dequantize(made.columnwise, other.data()), Status::ok);
  EXPECT_EQ(one, other);
}

/// Calls `check(shape, options)` for each direction.
template <class Check>
void in_both_directions(std::size_t rows, std::size_t columns, Check check) {
  check(MatrixShape{rows, columns}, MxOptions{32, ScaleLayout::swizzled});
  check(NonTailShape{.length = rows, .columns = columns}, MxOptions{32, ScaleLayout::interleaved});
}

TEST(GroupedQuantiser, PesShareEvenlyHoweverUnevenTheGroupsAre) {
  constexpr std::size_t rows = 256;
  constexpr std::size_t columns = 512;
  const std::vector<Bf16> ones(rows * columns, Bf16{0x3F80});
  for (const Ends& ends : {Ends{1, 2, 3, 256}, Ends{250, 250, 251, 256}, Ends{33, 66, 99, 256}}) {
    in_both_directions(rows, columns, [&](const auto& shape, const MxOptions& options) {
      for (unsigned index = 0; index < 3; ++index) {
        Stored made(shape, mx_grouped_scale_bytes(shape, ends.size()));
        ASSERT_EQ(mx_quantize_grouped<fp8>(ones.data(), made.codes.data(), made.scales.data(),
                                           shape, {ends.data(), ends.size()}, options, {index, 3}),
                  Status::ok);
        const auto written = static_cast<double>(std::ranges::count(made.codes, 0x78));
        EXPECT_NEAR(written / (rows * columns), 1.0 / 3, 0.01);
      }
    });
  }
}

TEST(GroupedQuantiser, RefusesWithNothingWritten) {
  const auto values = random_values<Bf16>(std::size_t{9} * 40, 1);
  in_both_directions(9, 40, [&](const auto& shape, const MxOptions& options) {
    Stored made(shape, mx_grouped_scale_bytes(shape, 3));
    const Stored before = made;
    const auto call = [&](const Groups& groups, const MxOptions& given) {
      return mx_quantize_grouped<fp8>(values.data(), made.codes.data(), made.scales.data(), shape,
                                      groups, given);
    };
    for (const Ends& ends : {Ends{5, 4, 9}, Ends{2, 4, 8}, Ends{2, 4, 10}, Ends{10, 9, 9}, Ends{}})
      EXPECT_EQ(call({ends.data(), ends.size()}, options), Status::bad_option);
    const Ends ends{2, 2, 9};
    const Groups groups{ends.data(), ends.size()};
    EXPECT_EQ(call({nullptr, 3}, options), Status::bad_option);
    EXPECT_EQ(call({ends.data(), 3, ends.data()}, options), Status::bad_option);
    EXPECT_EQ(call(groups, {64, options.scale_layout}), Status::bad_block_size);
    EXPECT_EQ(call(groups, {}), Status::bad_layout);
    EXPECT_EQ(made, before);
    EXPECT_EQ(call(groups, options), Status::ok);
  });
}

TEST(Rotation, SpreadsOneValueOverItsRunAndRefusesAPartOfOne) {
  const auto values = padded<float>({-8}, 32);
  constexpr Nvfp4Options dense{.scale_layout = ScaleLayout::dense};
  float amax = 0;
  float scratch = 0;
  Bytes codes(16, poison);
  Bytes scales(2, poison);
  const Nvfp4Outputs down{.columnwise_codes = codes.data(), .columnwise_scales = scales.data()};
  const auto call = [&](const Nvfp4Outputs& outputs, const MatrixShape& shape) {
    return to_nvfp4_rotated(values.data(), nullptr, &amax, outputs, shape, dense);
  };
  EXPECT_EQ(nvfp4_rotated_amax(values.data(), {15, 2}, &amax, &scratch), Status::bad_option);
  EXPECT_EQ(call(down, {15, 2}).status, Status::bad_option);
  EXPECT_EQ(call({codes.data(), scales.data()}, {1, 32}).status, Status::bad_option);
  EXPECT_EQ(codes, Bytes(16, poison));

  ASSERT_EQ(nvfp4_rotated_amax(values.data(), {16, 2}, &amax, &scratch), Status::ok);
  EXPECT_EQ(amax, 2);
  const Nvfp4Quantized made = call(down, {16, 2});
  std::vector<float> decoded(32);
  ASSERT_EQ(dequantize(made.columnwise, decoded.data()), Status::ok);
  for (std::size_t at = 0; at < decoded.size(); ++at)
    EXPECT_FLOAT_EQ(decoded[at], at < 16 ? -2 : 0);
}

}  // namespace
}  // namespace mxkit::test
