#include "support.hpp"

namespace mxkit::test {
namespace {

template <Round M, class Backend = detail::Backend>
std::vector<Bytes> quantize(const std::vector<float>& values, const float* amax,
                            const MatrixShape& shape, const Nvfp4Options& options,
                            unsigned count = 1) {
  std::vector<Bytes> out{
      Bytes(code_bytes(Format::e2m1, shape), poison),
      Bytes(nvfp4_scale_bytes({shape.rows, shape.columns}, options), poison),
      Bytes(code_bytes(Format::e2m1, MatrixShape{shape.columns, shape.rows}), poison),
      Bytes(nvfp4_scale_bytes({shape.columns, shape.rows}, options), poison)};
  for (unsigned index = 0; index < count; ++index) {
    const Nvfp4Outputs outputs{out[0].data(), out[1].data(), out[2].data(), out[3].data()};
    EXPECT_EQ(
        (nvfp4_quantize<M, Backend>(values.data(), amax, outputs, shape, options, {index, count})),
        Status::ok);
  }
  return out;
}

TEST(Nvfp4, RowsWithAStrideAndNoColumnsWriteNothing) {
  const float values[16] = {};
  for (const MatrixShape shape : {MatrixShape{3, 0, 8, 0}, MatrixShape{3, 0, 0, 8}}) {
    Bytes codes(32, poison);
    Bytes scales(32, poison);
    EXPECT_EQ(nvfp4_quantize(values, nullptr, {codes.data(), scales.data()}, shape), Status::ok);
    EXPECT_EQ(codes, Bytes(32, poison));
    EXPECT_EQ(scales, Bytes(32, poison));
  }
}

TEST(Nvfp4, TheTensorScaleIsNotInvertedAndMayBeAbsent) {
  const float amax = 5.25F;
  for (const auto& [given, scale] : {std::pair<const float*, int>{&amax, 0x78}, {nullptr, 0x30}}) {
    const auto out = quantize<Round::rint>({3, 1.5F, -0.5F}, given, {1, 3},
                                           {.scale_layout = ScaleLayout::dense});
    EXPECT_EQ(out[0], (Bytes{0x57, 0x0A}));
    EXPECT_EQ(out[1], Bytes(1, scale));
  }
}

TEST(Nvfp4, NeitherPeCountNorRoundingModeChangesTheScalarTwinsBytes) {
  const auto values = random_values<float>(std::size_t{19} * 40, 4, 200);
  const MatrixShape shape{19, 37, 40};
  const float amax = 1.7F;
  for (const auto scaling : {Nvfp4Scaling::one_d, Nvfp4Scaling::two_d}) {
    const Nvfp4Options options{scaling, ScaleLayout::swizzled, 0x1234'5678'9ABCULL};
    const auto expected = quantize<Round::stochastic, Scalar>(values, &amax, shape, options);
    for (const unsigned count : {1, 2, 3, 4, 64}) {
      under_rounding_mode(count % 5, [&] {
        EXPECT_EQ(quantize<Round::stochastic>(values, &amax, shape, options, count), expected);
      });
    }
  }
}

TEST(Nvfp4, ThePesMeasureAmaxTogetherAndSkipNan) {
  std::vector<float> values(std::size_t{7} * 50, 1);
  values[0] = from_bits(0xFFC00001);
  values[49] = 100;  // In the gap between two rows.
  values[333] = -3;
  float amax = 0;
  std::vector<float> scratch(5);
  run_together(5, [&](Pe pe, const Sync& sync) {
    return nvfp4_amax(values.data(), {7, 45, 50}, &amax, scratch.data(), pe, sync);
  });
  EXPECT_EQ(amax, 3);
  EXPECT_EQ(nvfp4_amax(values.data(), {7, 45}, &amax, scratch.data(), {0, 2}), Status::bad_pe);
  std::uint8_t code = 0;
  EXPECT_EQ(nvfp4_quantize(values.data(), &amax, {.codes = &code}, {1, 1}), Status::bad_option);
  amax = -1;
  EXPECT_EQ(nvfp4_quantize(values.data(), &amax, {}, {7, 45}), Status::bad_option);
}

#ifdef __riscv_vector
// No case is large enough to reach these carries.
void expect_lanes_to_carry_into_the_upper_words() {
  const auto byte_of = [](std::uint64_t element) {
    const std::uint64_t counter = element / 16;
    const auto block = detail::scalar::philox(
        {{static_cast<std::uint32_t>(counter), static_cast<std::uint32_t>(counter >> 32), 1, 0}},
        7);
    return (block.words[element % 16 / 4] >> (8 * (element % 4))) & 0xFFU;
  };
  constexpr std::uint64_t two_to_32 = std::uint64_t{1} << 32;
  constexpr std::size_t rows = 8;
  for (const std::uint64_t start : {two_to_32 - 48, (16 * two_to_32) - 48}) {
    const detail::rvv::RandomRow row(7, {nullptr, 0, start + 2, 0, 1}, 100);
    for (std::size_t at = 0; at < 100; ++at) EXPECT_EQ(row.bytes()[at], byte_of(start + 2 + at));

    for (const std::size_t length : {std::size_t{16}, std::size_t{21}, (3 * two_to_32) - 5}) {
      const detail::rvv::RandomBlocks blocks(7, {nullptr, 0, start, length, 1}, rows);
      for (std::size_t at = 0; at < 16; at += 2) {
        std::array<std::uint16_t, rows> pairs{};
        __riscv_vse16(pairs.data(), blocks.pairs<detail::rvv::m2>(at, rows), rows);
        for (std::size_t lane = 0; lane < rows; ++lane) {
          const std::uint64_t element = start + (lane * length) + at;
          EXPECT_EQ(pairs[lane], byte_of(element) | (byte_of(element + 1) << 8));
        }
      }
    }
  }
}
#endif

TEST(Philox, GivesThePublishedKnownAnswers) {
  const auto words = [](detail::scalar::PhiloxBlock counter, std::uint64_t key) {
    return std::to_array(detail::scalar::philox(counter, key).words);
  };
  using Words = std::array<std::uint32_t, 4>;
  EXPECT_EQ(words({}, 0), (Words{0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8}));
  EXPECT_EQ(words({{~0U, ~0U, ~0U, ~0U}}, ~0ULL),
            (Words{0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD}));
  EXPECT_EQ(words({{0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344}}, 0x299F31D0'A4093822),
            (Words{0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1}));
#ifdef __riscv_vector
  expect_lanes_to_carry_into_the_upper_words();
#endif
}

TEST(Nvfp4, ExactlyFloorOf256FRandomBytesRoundAway) {
  struct Row {
    float value;
    unsigned lower;
    int away;
  };
  for (const Row row : {Row{0.1F, 0, 51},
                        {0.5F, 1, 0},
                        {0.999F, 1, 255},
                        {-2.25F, 12, 64},
                        {5.5F, 6, 192},
                        {1e-30F, 0, 0},
                        {9, 7, 0}}) {
    int away = 0;
    for (unsigned byte = 0; byte < 256; ++byte) {
      const unsigned code = detail::scalar::cast_stochastically(row.value, byte);
      ASSERT_LE(code - row.lower, 1U);
      away += static_cast<int>(code - row.lower);
#ifdef __riscv_vector
      using namespace detail::rvv;
      const auto lanes = StochasticNibbles::encode(
          F32<m2>::splat(row.value, 1), [&] { return U16<m2>::splat(byte, 1); }, 1);
      EXPECT_EQ(__riscv_vmv_x(as_bytes<m2>(lanes, 1)), code);
#endif
    }
    EXPECT_EQ(away, row.away) << row.value;
  }
}

}  // namespace
}  // namespace mxkit::test
