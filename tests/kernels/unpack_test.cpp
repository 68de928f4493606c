/// What the harness does not see of `pack` and `unpack`: the views that they give, and refusals.
#include "support.hpp"

namespace mxkit::test {
namespace {

constexpr std::size_t n = 37, k = 128;
constexpr std::array<std::uint32_t, 4> numbers{36, 0, 17, 36};
constexpr Lookup lookup{numbers.data(), numbers.size()};

/// No byte is a NaN, as a code or as a scale.
Bytes random_bytes(std::size_t count) {
  std::mt19937 random(static_cast<unsigned>(count));
  Bytes bytes(count);
  for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random() % 0x7C);
  return bytes;
}

std::vector<float> values_of(const QuantizedView& view) {
  std::vector<float> values(view.shape.matrix().rows * k);
  EXPECT_EQ(dequantize(view, values.data()), Status::ok);
  return values;
}

void expect_the_same_values(const QuantizedView& stored) {
  Bytes bytes(packed_bytes(stored));
  const PackedView packed = pack(stored, bytes.data()).view;
  const std::vector<float> expected = values_of(stored);
  constexpr std::size_t stride = k + 3;
  Bytes codes(n * stride);
  Bytes scales(unpacked_scale_bytes(packed));
  const Quantized whole = unpack(packed, codes.data(), scales.data(), stride);
  ASSERT_EQ(whole.status, Status::ok);
  EXPECT_EQ(values_of(whole.view), expected);

  Bytes few(unpacked_scale_bytes(packed, lookup));
  const Quantized some = unpack(packed, lookup, codes.data(), few.data());
  ASSERT_EQ(some.status, Status::ok);
  std::vector<float> rows;
  for (const std::size_t row : numbers)
    rows.insert(rows.end(), expected.data() + (row * k), expected.data() + ((row + 1) * k));
  EXPECT_EQ(values_of(some.view), rows);
}

TEST(Unpack, ItsViewsHaveTheWeightsValues) {
  const Bytes codes = random_bytes(n * k);
  const Bytes scales = random_bytes(1024);
  const MatrixShape shape{n, k};
  const Scheme swizzled{Scaling::mx, Format::e4m3, 96, ScaleLayout::swizzled};
  expect_the_same_values({codes.data(), scales.data(), swizzled, shape, 0.3F});
  expect_the_same_values(
      {codes.data(), scales.data(), {Scaling::nvfp4, Format::e2m1}, shape, 1, 7});
  expect_the_same_values({codes.data(), nullptr, {Scaling::tensor, Format::e5m2}, shape, 0.3F});

  QuantizedView tiled{codes.data(), nullptr, {Scaling::tiled, Format::int8}, shape};
  tiled.scheme.tile = {16, 48};
  tiled.scale_stride = 5;
  const auto floats = random_values<float>(15, 1);
  const auto halves = random_values<Bf16>(15, 1);
  for (const TileScales each : {TileScales(floats.data()), TileScales(halves.data())}) {
    tiled.tile_scales = each;
    expect_the_same_values(tiled);
  }
}

TEST(Unpack, GgufBlocksComeBackThroughTheViewThatPackGives) {
  for (const Scaling scaling : {Scaling::mx, Scaling::nvfp4}) {
    const Bytes blocks = random_bytes(n * gguf_row_bytes(scaling, k));
    const GgufView view{blocks.data(), scaling, n, k, 0, 0.5F};
    Bytes bytes(packed_bytes(view));
    run_together(3, [&](Pe pe, const Sync&) { return pack(view, bytes.data(), pe).status; });
    const PackedView packed = pack(view, bytes.data()).view;
    EXPECT_EQ(packed.tensor_scale, 0.5F);
    Bytes again(blocks.size());
    run_together(3, [&](Pe pe, const Sync&) { return unpack_gguf(packed, again.data(), 0, pe); });
    EXPECT_EQ(again, blocks);
  }
}

/// `view` with one field changed.
template <class View, class Field>
View with(View view, Field View::* field, std::type_identity_t<Field> value) {
  view.*field = value;
  return view;
}

TEST(Pack, BadGgufViewsAreRefusedWithNothingWritten) {
  const Bytes blocks(n * 68);
  Bytes out(std::size_t{64} * 68, poison);
  const GgufView good{blocks.data(), Scaling::mx, n, k};
  const auto status = [&](const GgufView& view) { return pack(view, out.data()).status; };
  EXPECT_EQ(status(with(good, &GgufView::scaling, Scaling::tensor)), Status::bad_option);
  EXPECT_EQ(status(with(good, &GgufView::k, 48)), Status::bad_option);
  EXPECT_EQ(status({blocks.data(), Scaling::nvfp4, n, 32}), Status::bad_option);
  EXPECT_EQ(status(with(good, &GgufView::blocks, nullptr)), Status::bad_option);
  EXPECT_EQ(status(with(good, &GgufView::n, SIZE_MAX)), Status::bad_option);
  EXPECT_EQ(status(with(good, &GgufView::stride, SIZE_MAX / 2)), Status::bad_option);
  EXPECT_EQ(status(with(good, &GgufView::stride, 67)), Status::bad_stride);
  EXPECT_EQ(status(with(good, &GgufView::blocks, &out.back())), Status::bad_overlap);
  EXPECT_EQ(pack(good, nullptr).status, Status::bad_option);
  EXPECT_EQ(pack(good, out.data(), {2, 2}).status, Status::bad_pe);
  EXPECT_EQ(status({nullptr, Scaling::mx, 0, k}), Status::ok);
  EXPECT_EQ(status({nullptr, Scaling::mx, n, 0}), Status::ok);
  EXPECT_EQ(out, Bytes(out.size(), poison));
  EXPECT_EQ(status(with(good, &GgufView::stride, 68)), Status::ok);
}

TEST(Unpack, BadCallsAreRefusedWithNothingWritten) {
  Bytes bytes(64 * k);
  Bytes codes(n * k, poison);
  Bytes scales(n * 4, poison);
  const PackedView good{bytes.data(), {Scaling::mx, Format::e2m1}, n, k};
  const auto expect_of_both = [&](Status status, const PackedView& view, Lookup rows,
                                  std::uint8_t* to, std::size_t stride = 0, Pe pe = {}) {
    EXPECT_EQ(unpack(view, rows, to, scales.data(), stride, pe).status, status);
    EXPECT_EQ(unpack_gguf(view, rows, to, stride, pe), status);
  };
  std::array<std::uint32_t, 3> beyond{0, 1, n};
  expect_of_both(Status::bad_option, good, {beyond.data(), 3}, codes.data(), 0, {0, 3});
  expect_of_both(Status::bad_option, with(good, &PackedView::n, 0), lookup, codes.data());
  expect_of_both(Status::bad_option, good, {nullptr, 1}, codes.data());
  expect_of_both(Status::bad_option, good, lookup, nullptr);
  expect_of_both(Status::bad_stride, good, lookup, codes.data(), 63);
  expect_of_both(Status::bad_pe, good, lookup, codes.data(), 0, {1, 1});
  expect_of_both(Status::bad_overlap, good, lookup, bytes.data() + 1);
  expect_of_both(Status::bad_overlap, good, {beyond.data(), 2},
                 reinterpret_cast<std::uint8_t*>(&beyond[1]));
  expect_of_both(Status::bad_layout,
                 with(good, &PackedView::layout, std::bit_cast<PackedLayout>('\1')), lookup,
                 codes.data());
  expect_of_both(Status::ok, good, {nullptr, 0}, nullptr);

  EXPECT_EQ(unpack(good, codes.data(), nullptr).status, Status::bad_option);
  EXPECT_EQ(unpack(good, codes.data(), codes.data() + 5).status, Status::bad_overlap);
  const PackedView per_tensor = with(good, &PackedView::scheme, {Scaling::tensor});
  EXPECT_EQ(unpack(per_tensor, codes.data(), scales.data()).status, Status::bad_scaling);
  std::array<float, 2> floats{};
  PackedView tiled = with(good, &PackedView::scheme, {Scaling::tiled});
  EXPECT_EQ(unpack(tiled, codes.data(), scales.data()).status, Status::bad_option);
  tiled.tile_scales = floats.data();
  EXPECT_EQ(unpack(tiled, codes.data(), scales.data() + 2).status, Status::bad_option);
  EXPECT_EQ(unpack(tiled, codes.data(), floats.data()).status, Status::bad_overlap);

  for (const Scheme scheme : {Scheme{Scaling::mx, Format::e1m2}, {Scaling::mx, Format::e2m1, 64}})
    EXPECT_EQ(unpack_gguf(with(good, &PackedView::scheme, scheme), codes.data()),
              Status::bad_option);
  EXPECT_EQ(unpack_gguf(with(good, &PackedView::k, 100), codes.data()), Status::bad_option);
  EXPECT_EQ(codes, Bytes(codes.size(), poison));
  EXPECT_EQ(scales, Bytes(scales.size(), poison));
}

}  // namespace
}  // namespace mxkit::test
