#include "support.hpp"

#ifdef __riscv_vector
namespace mxkit::detail::rvv {
/// It does not derive from `Scalar`, so argument-dependent lookup finds only RVV's own functions.
struct WithoutScalar {
  operator Rvv() const;
};
}  // namespace mxkit::detail::rvv
#endif

namespace mxkit::test {
namespace {

using Floats = std::vector<float>;
using AnyRecipe = detail::MxRecipe<Bf16, Format::e4m3, Rule::ocp, Round::rint, DefaultConvert>;

/// It moves bytes, and does nothing else.
struct Unfinished {};
[[maybe_unused]] void copy_bytes(Unfinished, std::uint8_t*, std::size_t, const std::uint8_t*,
                                 std::size_t, std::size_t) {}
[[maybe_unused]] void copy_rows(Unfinished, detail::ByteRows<std::uint8_t>,
                                detail::ByteRows<const std::uint8_t>, std::size_t) {}
[[maybe_unused]] void zero_bytes(Unfinished, std::uint8_t*, std::size_t, std::size_t) {}

template <class B>
concept CompleteBackend =
    detail::QuantizesMx<B, AnyRecipe> && detail::QuantizesNvfp4<B, Bf16, Round::rint> &&
    detail::QuantizesNvfp4<B, Bf16, Round::stochastic> && detail::CastsFp8<B, Bf16, Format::e4m3> &&
    detail::Dequantizes<B, Bf16, Scaling::mx> && detail::Dequantizes<B, Bf16, Scaling::nvfp4> &&
    detail::Dequantizes<B, float, Scaling::tiled> &&
    detail::Multiplies<B, Bf16,
                       detail::LinkedOperands<detail::AKind::codes, detail::Linked{}, false>>;

static_assert(CompleteBackend<Scalar>);
static_assert(CompleteBackend<detail::Backend>);
#ifdef __riscv_vector
static_assert(CompleteBackend<detail::rvv::WithoutScalar>, "RVV leaves a function to scalar code");
#endif
static_assert(detail::MovesBytes<Unfinished> && !detail::QuantizesMx<Unfinished, AnyRecipe>);

// Every scheme below holds these exactly.
const Floats left{1, 2, -4, 0.5F, 6, 3};
const Floats left_transposed{1, 0.5F, 2, 6, -4, 3};
constexpr MatrixShape shape{2, 3};

struct Buffers {
  Bytes codes = Bytes(8);
  Bytes scales = Bytes(512);
};

Floats values_of(const QuantizedView& view, unsigned count = 1) {
  Floats values(left.size());
  for (unsigned index = 0; index < count; ++index) {
    EXPECT_EQ(dequantize(view, values.data(), 0, {index, count}), Status::ok);
  }
  return values;
}

Status multiply(const QuantizedView& a, const QuantizedView& b, Floats& d) {
  Floats workspace(matmul_workspace_floats(a, b));
  return matmul(a, b, {.alpha = 2}, nullptr, d.data(), nullptr, workspace.data());
}

void expect_product(const QuantizedView& a, const QuantizedView& b) {
  Floats d(4);
  EXPECT_EQ(multiply(a, b, d), Status::ok);
  EXPECT_EQ(d, (Floats{42, 1, 1, 90.5F}));
}

TEST(View, AnAmaxAloneGivesEveryKernelTheTensorScale) {
  const Bytes ones(8, 0x22);
  const Bytes scale(1, 0x38);
  const QuantizedView view{.codes = ones.data(),
                           .scales = scale.data(),
                           .scheme = {Scaling::nvfp4, Format::e2m1, 16, ScaleLayout::dense},
                           .shape = MatrixShape{1, 16},
                           .amax = 4 * 2688};
  Floats values(16);
  Floats d(1);
  ASSERT_EQ(dequantize(view, values.data()), Status::ok);
  ASSERT_EQ(multiply(view, view, d), Status::ok);
  EXPECT_FLOAT_EQ(values[0], 4);
  EXPECT_FLOAT_EQ(d[0], 2 * 16 * 4 * 4);
}

TEST(View, MxInBothDirectionsGoesToDequantizeAndMatmul) {
  Buffers first;
  Buffers second;
  const auto [status, tail] =
      to_mx<Format::e2m1>(left.data(), first.codes.data(), first.scales.data(), {2, 3});
  const Quantized nontail =
      to_mx<Format::e4m3>(left_transposed.data(), second.codes.data(), second.scales.data(),
                          NonTailShape{.length = 3, .columns = 2}, {32, ScaleLayout::swizzled});
  ASSERT_EQ(status, Status::ok);
  ASSERT_EQ(nontail.status, Status::ok);
  EXPECT_EQ(values_of(tail, 2), left);
  EXPECT_EQ(values_of(nontail.view, 2), left_transposed);
  expect_product(tail, nontail.view);
}

TEST(View, BothNvfp4OutputsCarryTheTensorScale) {
  Buffers rows;
  Buffers columns;
  const Floats values{6, 3, -6, 1.5F, 6, 3};
  const float amax = 10.5F;
  const Nvfp4Quantized made = to_nvfp4(
      values.data(), &amax,
      {rows.codes.data(), rows.scales.data(), columns.codes.data(), columns.scales.data()}, shape);
  ASSERT_EQ(made.status, Status::ok);
  EXPECT_EQ(made.rowwise.tensor_scale, 0x1p-8F);
  EXPECT_EQ(values_of(made.rowwise), values);
  EXPECT_EQ(values_of(made.columnwise), (Floats{6, 1.5F, 3, 6, -6, 3}));
  Floats d(4);
  EXPECT_EQ(multiply(made.rowwise, made.rowwise, d), Status::ok);
  EXPECT_EQ(d, (Floats{162, 18, 18, 94.5F}));

  QuantizedView stored = made.rowwise;
  stored.amax = 0;
  stored.tensor_scale *= 2;
  EXPECT_EQ(values_of(stored), (Floats{12, 6, -12, 3, 12, 6}));
}

TEST(View, APerTensorCastCarriesItsScale) {
  Buffers buffers;
  float scale = 1;
  float history = 7;
  float scratch = 0;
  const Quantized cast = to_fp8<Format::e4m3>(left.data(), buffers.codes.data(), shape,
                                              {&scale, &history, &scale, &history, 1}, &scratch);
  ASSERT_EQ(cast.status, Status::ok);
  EXPECT_EQ(cast.view.tensor_scale, 0x1p-6F);
  EXPECT_EQ(values_of(cast.view, 4), left);
  expect_product(cast.view, cast.view);
}

TEST(View, OneScaleServesANonTailTensorWithGaps) {
  const Bytes codes{0x38, 0x40, 0x7F, 0xC8, 0x30, 0x7F, 0x4C, 0x44};
  const QuantizedView view{.codes = codes.data(),
                           .scheme = {Scaling::tensor, Format::e4m3},
                           .shape = NonTailShape{.length = 3, .columns = 2, .code_stride = 3},
                           .tensor_scale = -3};
  EXPECT_EQ(values_of(view, 2), (Floats{-3, -6, 12, -1.5F, -18, -9}));
}

/// `left` as e4m3, in tiles of 1 x 2.
QuantizedView in_tiles(TileScales scales) {
  static const Bytes codes{0x38, 0x40, 0xC8, 0x30, 0x4C, 0x44};
  return {.codes = codes.data(),
          .scheme = {.scaling = Scaling::tiled, .format = Format::e4m3, .tile = {1, 2}},
          .shape = shape,
          .tile_scales = scales};
}

TEST(View, EachTileHasItsScaleOfAnyType) {
  const Floats expected{3, 6, -2, -0.5F, -6, 15};
  const float floats[] = {3, 0.5F, -1, 5};
  const Bf16 brain_floats[] = {{0x4040}, {0x3F00}, {0xBF80}, {0x40A0}};
  const Fp16 halves[] = {{0x4200}, {0x3800}, {0xBC00}, {0x4500}};
  EXPECT_EQ(values_of(in_tiles(floats)), expected);
  EXPECT_EQ(values_of(in_tiles(brain_floats), 2), expected);
  EXPECT_EQ(values_of(in_tiles(halves), 3), expected);

  const float of_a_larger_tensor[] = {6, 1, 99, -2, 10};
  QuantizedView slice = in_tiles(of_a_larger_tensor);
  slice.scale_stride = 3;
  slice.tensor_scale = 0.5F;
  EXPECT_EQ(values_of(slice), expected);

  slice.shape = MatrixShape{0, 3};
  EXPECT_EQ(values_of(slice), Floats(6));
  slice.shape = MatrixShape{2, 0};
  EXPECT_EQ(values_of(slice), Floats(6));
}

TEST(View, TilesThatMakeNoSenseAreRefusedWithNothingWritten) {
  const Floats scales(4, 1);
  Floats out(6, 9);
  const auto status_with = [&](const std::function<void(QuantizedView&)>& change) {
    QuantizedView view = in_tiles(scales.data());
    change(view);
    return dequantize(view, out.data());
  };
  EXPECT_EQ(status_with([](auto& view) { view.tile_scales = nullptr; }), Status::bad_option);
  EXPECT_EQ(status_with([](auto& view) { view.scheme.format = Format::e2m1; }), Status::bad_option);
  EXPECT_EQ(status_with([](auto& view) { view.shape = view.shape.nontail(); }), Status::bad_option);
  EXPECT_EQ(status_with([](auto& view) { view.scales = view.codes; }), Status::bad_scaling);
  EXPECT_EQ(status_with([](auto& view) { view.scheme.scaling = Scaling::tensor; }),
            Status::bad_scaling);
  EXPECT_EQ(status_with([](auto& view) { view.scale_stride = 1; }), Status::bad_stride);
  EXPECT_EQ(status_with([&](auto& view) { view.tile_scales = &out[2]; }), Status::bad_overlap);
  EXPECT_EQ(out, Floats(6, 9));
}

TEST(View, TheValuesStrideIsTheCallsAndNotTheQuantisers) {
  Buffers buffers;
  const Floats spaced{1, 2, 99, 3, 4};
  const Quantized made =
      to_mx<Format::e4m3>(spaced.data(), buffers.codes.data(), buffers.scales.data(), {2, 2, 3, 4});
  Floats values(6, 9);
  EXPECT_EQ(dequantize(made.view, values.data()), Status::ok);
  EXPECT_EQ(values, (Floats{1, 2, 3, 4, 9, 9}));
  EXPECT_EQ(dequantize(made.view, values.data(), 4), Status::ok);
  EXPECT_EQ(values, (Floats{1, 2, 3, 4, 3, 4}));
  EXPECT_EQ(dequantize(made.view, values.data(), 1), Status::bad_stride);
}

TEST(View, OneThatMakesNoSenseIsRefusedWithNothingWritten) {
  const Buffers buffers;
  const QuantizedView good{buffers.codes.data(), buffers.scales.data(), {}, shape};
  const auto with = [&](Scheme scheme) {
    return QuantizedView{good.codes, good.scales, scheme, shape};
  };
  const std::pair<QuantizedView, Status> refusals[] = {
      {with({Scaling{4}}), Status::bad_option},
      {with({Scaling::mx, Format{9}}), Status::bad_option},
      {with({Scaling::tensor, Format::e2m1}), Status::bad_option},
      {with({Scaling::nvfp4, Format::e4m3}), Status::bad_option},
      {with({Scaling::mx, Format::e4m3, 16}), Status::bad_block_size},
      {with({Scaling::mx, Format::e4m3, 32, ScaleLayout{5}}), Status::bad_layout},
      {with({Scaling::nvfp4, Format::e2m1, 16, ScaleLayout{5}}), Status::bad_layout},
      {{good.codes, nullptr, {}, shape}, Status::bad_option},
      {{nullptr, good.scales, {}, shape}, Status::bad_option},
  };
  Floats out(6, 9);
  for (const auto& [view, status] : refusals) {
    EXPECT_EQ(dequantize(view, out.data()), status);
    EXPECT_EQ(multiply(view, view, out), status);
  }
  EXPECT_EQ(multiply(good, {good.codes, good.scales, {}, MatrixShape{2, 2}}, out),
            Status::bad_option);
  EXPECT_EQ(out, Floats(6, 9));
}

}  // namespace
}  // namespace mxkit::test
