#include "mxkit/tiled_quantize.hpp"
#include "support.hpp"

namespace mxkit::test {
namespace {

static_assert(tile_scale_count({129, 300}) == 6 && tile_scale_count({5, 70}, {1, 32}) == 15);
static_assert(tile_scale_count({5, 70}, {1, 0}) == 5 && tile_scale_count({5, 70}, {0, 0}) == 1);
static_assert(tile_scale_count({0, 70}) == 0 && tile_scale_count({5, 0}, {0, 0}) == 0);

using Result = std::pair<Bytes, std::vector<float>>;
constexpr float unwritten = -1;

Result blank(const MatrixShape& shape, TileShape tile) {
  return {Bytes(code_bytes(Format::e4m3, shape), poison),
          std::vector(tile_scale_count(shape, tile), unwritten)};
}

/// What these of `count` PEs write.
template <Format F, class Backend = detail::Backend, class In>
Result quantize(const std::vector<In>& values, const MatrixShape& shape, TileShape tile,
                detail::Range pes = {0, 1}, unsigned count = 1) {
  Result result = blank(shape, tile);
  for (auto index = static_cast<unsigned>(pes.begin); index < pes.end; ++index) {
    EXPECT_EQ((tiled_quantize<F, Backend>(values.data(), result.first.data(), result.second.data(),
                                          shape, tile, {index, count})),
              Status::ok);
  }
  return result;
}

TEST(Tiled, TiesZerosAndSignsHaveTheirKnownCodes) {
  auto values = padded<float>({127, -127, 0.5F, 1.5F, -2.5F, -0.0F}, 64);
  EXPECT_EQ(quantize<Format::int8>(values, {1, 64}, {1, 32}),
            Result(padded<std::uint8_t>({0x7F, 0x81, 0, 2, 0xFE}, 64), {64, 1}));
  values = padded<float>({-896, 0x1p-9F, 0x3p-9F, 34, 38, -0.0F}, 32);
  EXPECT_EQ(quantize<Format::e4m3>(values, {1, 32}, {}),
            Result(padded<std::uint8_t>({0xFE, 0, 2, 0x58, 0x5A, 0x80}, 32), {2}));
}

TEST(Tiled, TheViewHasTheTileAndTheScales) {
  const std::vector<float> values(6, 448);
  Bytes codes(6);
  std::vector<Bf16> scales(2);
  const auto [status, view] =
      to_tiled<Format::e4m3>(values.data(), codes.data(), scales.data(), {2, 3}, {1, 0});
  ASSERT_EQ(status, Status::ok);
  EXPECT_EQ(detail::check_scheme(view), Status::ok);
  EXPECT_EQ(view.codes, codes.data());
  EXPECT_EQ(view.scheme.scaling, Scaling::tiled);
  EXPECT_EQ(detail::tile_grid(view).index(1, 2), 1U);
  EXPECT_EQ(view.tile_scales.data(), scales.data());
  EXPECT_EQ(detail::tile_scale(view.tile_scales, 1), 1);
}

TEST(Tiled, EveryPeCountGivesTheScalarTwinsBytes) {
  const auto values = random_values<Bf16>(std::size_t{21} * 75, 1);
  for (const MatrixShape shape : {MatrixShape{21, 75}, {21, 64}, {21, 70, 75, 72}}) {
    for (const TileShape tile : {TileShape{}, {1, 32}, {1, 0}, {8, 40}, {0, 17}, {4, 0}, {2, 3}}) {
      const Bytes codes = quantize<Format::e5m2, Scalar>(values, shape, tile).first;
      const Bytes scales = bytes_of(quantize<Format::e5m2, Scalar>(values, shape, tile).second);
      for (const unsigned count : {1, 2, 3, 7, 64}) {
        const Result shared = quantize<Format::e5m2>(values, shape, tile, {0, count}, count);
        EXPECT_EQ(shared.first, codes) << tile.rows << "x" << tile.columns << " " << count;
        EXPECT_EQ(bytes_of(shared.second), scales);
      }
    }
  }
}

TEST(Tiled, FourPesEachWriteAQuarterAndEachScaleOnce) {
  const std::vector<float> ones(std::size_t{130} * 256, 1);
  const auto check = [&](const MatrixShape& shape, TileShape tile) {
    std::size_t scales = 0;
    for (unsigned index = 0; index < 4; ++index) {
      const Result own = quantize<Format::e4m3>(ones, shape, tile, {index, index + 1}, 4);
      EXPECT_EQ(4U * std::ranges::count(own.first, 0x7E), shape.rows * shape.columns);
      scales += own.second.size() - std::ranges::count(own.second, unwritten);
    }
    EXPECT_EQ(scales, tile_scale_count(shape, tile));
  };
  check({1, 1024}, {1, 0});
  check({1, 1024}, {1, 32});
  check({128, 128}, {});
  check({130, 256}, {});
  check({1000, 3, 4}, {0, 0});
}

TEST(Tiled, TheCallersRoundingModesChangeNothing) {
  const auto values = random_values<float>(640, 2, 100'000);
  const Result expected = quantize<Format::int8>(values, {2, 320}, {1, 32});
  for (unsigned long mode = 1; mode <= 4; ++mode) {
    under_rounding_mode(
        mode, [&] { EXPECT_EQ(quantize<Format::int8>(values, {2, 320}, {1, 32}), expected); });
  }
}

TEST(Tiled, ABadCallWritesNothing) {
  const std::vector<float> values(64, 1);
  Result result = blank({2, 32}, {});
  std::uint8_t* const codes = result.first.data();
  float* const scales = result.second.data();
  const auto call = [](const float* from, std::uint8_t* to, float* found, MatrixShape shape,
                       Pe pe = {}) {
    return tiled_quantize<Format::e4m3>(from, to, found, shape, {}, pe);
  };
  EXPECT_EQ(call(values.data(), codes, scales, {2, 32}, {1, 1}), Status::bad_pe);
  EXPECT_EQ(call(values.data(), codes, scales, {2, 32, 31}), Status::bad_stride);
  EXPECT_EQ(call(values.data(), codes, scales, {2, 32, 0, 31}), Status::bad_stride);
  EXPECT_EQ(call(nullptr, codes, scales, {2, 32}), Status::bad_option);
  EXPECT_EQ(call(values.data(), nullptr, scales, {2, 32}), Status::bad_option);
  EXPECT_EQ(call(values.data(), codes, nullptr, {2, 32}), Status::bad_option);
  EXPECT_EQ(call(nullptr, nullptr, nullptr, {0, 32}), Status::ok);
  EXPECT_EQ(call(values.data(), codes, scales, {2, 0}), Status::ok);
  EXPECT_EQ(result, blank({2, 32}, {}));
}

}  // namespace
}  // namespace mxkit::test
