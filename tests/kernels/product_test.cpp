/// Products of any two schemes, packed weights and slices, held to the definition of the sum.
#include "products.hpp"

namespace mxkit::test {
namespace {

constexpr std::array schemes{mxfp4,
                             nvfp4,
                             mxint8,
                             Scheme{Scaling::mx, Format::e4m3},
                             Scheme{Scaling::mx, Format::e1m2, 32, ScaleLayout::swizzled},
                             Scheme{Scaling::mx, Format::e3m2, 96, ScaleLayout::dense},
                             Scheme{Scaling::tensor, Format::e5m2fnuz},
                             tiled(Format::int8, 1, 32),
                             tiled(Format::e4m3, 5, 96),
                             tiled(Format::e5m2, 1, 0)};

CodeShape shape_of(const Scheme& scheme, std::size_t lines, std::size_t k, std::mt19937& random) {
  if (!detail::spec_of(scheme.scaling).may_be_nontail || random() % 4 != 0)
    return MatrixShape{lines, k};
  return NonTailShape{.length = k, .columns = lines};
}

TEST(Product, EveryPairingFollowsTheDefinitionInItsOwnWorkspace) {
  std::mt19937 random(12);
  Bytes bytes;
  for (const Scheme& of_b : schemes) {
    for (const Scheme& of_a : schemes) {
      const std::size_t m = std::array{1, 2, 3, 13}.at(random() % 4);
      const std::size_t n = 1 + (random() % 40);
      const std::size_t k = std::array{1, 17, 33, 128, 300}.at(random() % 5);
      const unsigned pe_count = std::array{1, 3, 7}.at(random() % 3);
      SCOPED_TRACE(testing::Message()
                   << &of_b - schemes.data() << " by " << &of_a - schemes.data());
      const Matrix a(of_a, shape_of(of_a, m, k, random), random);
      const Matrix b(of_b, shape_of(of_b, n, k, random), random);
      const auto expected = bytes_of(by_definition(a.view, b.view));
      EXPECT_EQ(bytes_of(product(a.view, b.view, pe_count)), expected);
      EXPECT_EQ(bytes_of(product(a.view, packed(b.view, bytes), pe_count)), expected);
    }
    const Matrix b(of_b, MatrixShape{33, 100}, random);
    const auto values = random_values<float>(300, 3, 100000);
    const ValueView a{values.data(), MatrixShape{3, 100}};
    EXPECT_EQ(bytes_of(product(a, packed(b.view, bytes), 2)), bytes_of(by_definition(a, b.view)));
  }
}

/// A whole panel has one scale, as a fast loop may need. The sums are the largest, 1 and 0.
TEST(Product, Avx2ScalesRightlyWithEveryByteOfBAndAnyScaleOfA) {
  if (!uses_avx2) GTEST_SKIP() << "the sweep holds the other back ends to this";
  std::mt19937 random(5);
  Bytes bytes;
  for (const Scheme& of_b : {mxfp4, nvfp4}) {
    Matrix b(of_b, MatrixShape{32, 64}, random);
    for (std::size_t column = 0; column < 4; ++column)
      std::fill_n(&b.codes[column * 32], 32, std::array{0x77, 0xFF, 0x00, 0x00}.at(column));
    b.codes[64] = 1;
    for (const float a_scale : {0.0F, 0x1.3p-140F, 0x1.555556p-70F, 0x1.555556p-40F, -1.1F, 1.1F,
                                0x1.fffffep39F, 0x1.555556p70F, 0x1.fp127F, INFINITY}) {
      for (unsigned byte = 0; byte < 256; ++byte) {
        Matrix a(tiled(Format::int8, 1, 32), MatrixShape{1 + (random() % 3), 64}, random);
        std::fill_n(a.codes.begin(), 64, byte % 2 == 0 ? 0x80 : 0x7F);
        a.codes[0] = byte % 3 == 0 ? 1 : a.codes[0];
        std::ranges::fill(a.tile_scales, a_scale);
        std::ranges::fill(b.scales, byte);
        const PackedView weights = packed(b.view, bytes);
        ASSERT_EQ(bytes_of(product(a.view, weights)), bytes_of(product<Scalar>(a.view, weights)))
            << "scale byte " << byte << ", and " << a_scale << " for A";
      }
    }
  }
}

/// Each format of each row of the table of scalings. The layouts and block sizes take turns.
std::vector<Scheme> schemes_of_the_table() {
  std::vector<Scheme> found;
  for (std::uint8_t row = 0; row < detail::scaling_count; ++row) {
    const detail::ScalingSpec& spec = detail::scaling_specs[row];
    std::uint8_t layout = 0;
    for (std::uint8_t format = 0; format < detail::format_count; ++format) {
      if (!spec.formats.has(Format{format})) continue;
      while (spec.has_scale_bytes() && !spec.layouts.has(ScaleLayout{layout}))
        layout = (layout + 1) % 8;
      const std::size_t block = format % 4 == 3 ? spec.longest_block : spec.block;
      const TileShape tile{std::array{1U, 0U, 3U}.at(format % 3),
                           std::array{32U, 0U, 64U}.at(format / 2 % 3)};
      found.push_back({Scaling{row}, Format{format}, block,
                       spec.has_tiles() ? ScaleLayout::dense : ScaleLayout{layout++}, tile});
    }
  }
  return found;
}

template <class Out>
void expect_dequantized(const QuantizedView& view) {
  const std::size_t lines = detail::lines_of(view);
  const std::size_t length = detail::k_of(view);
  std::vector<Out> expected(lines * length);
  for (std::size_t line = 0; line < lines; ++line) {
    for (std::size_t k = 0; k < length; ++k) {
      detail::scalar::store_value(
          &expected[view.shape.is_nontail() ? (k * lines) + line : (line * length) + k],
          value_at(view, line, k) * (scale_at(view, line, k) * view.tensor_scale));
    }
  }
  std::vector<Out> values(expected.size());
  std::vector<Out> of_scalar(expected.size());
  EXPECT_EQ(dequantize(view, values.data()), Status::ok);
  EXPECT_EQ(dequantize<Scalar>(view, of_scalar.data()), Status::ok);
  EXPECT_EQ(bytes_of(values), bytes_of(expected));
  EXPECT_EQ(bytes_of(of_scalar), bytes_of(expected));
}

TEST(Scalings, EveryRowDequantizesByTheDefinition) {
  std::mt19937 random(3);
  for (const Scheme& scheme : schemes_of_the_table()) {
    SCOPED_TRACE(testing::Message() << detail::spec_of(scheme.scaling).name << ' '
                                    << detail::spec_of(scheme.format).name);
    for (const float tensor_scale : {1.0F, 0.3F}) {
      // The long rows reach the decoders that write bf16 directly.
      for (const CodeShape shape :
           {CodeShape(MatrixShape{2, 1101}), shape_of(scheme, 37, 70, random)}) {
        Matrix from(scheme, shape, random);
        from.view.tensor_scale = tensor_scale;
        // NVFP4 takes a scale of 1 as 2688 / 2688, which rounds twice.
        if (detail::spec_of(scheme.scaling).has_amax && tensor_scale == 1)
          from.view.tensor_scale = 2;
        expect_dequantized<Bf16>(from.view);
        expect_dequantized<float>(from.view);
      }
    }
  }
}

TEST(Scalings, EveryRowPacksAndMultipliesByTheDefinition) {
  std::mt19937 random(4);
  Bytes bytes;
  Bytes of_scalar;
  const std::vector<Scheme> table = schemes_of_the_table();
  for (const Scheme& of_b : table) {
    for (const Scheme& of_a : table) {
      SCOPED_TRACE(testing::Message() << &of_b - table.data() << " by " << &of_a - table.data());
      // Four-bit weights have the most inner loops, so they get more rows and a longer k.
      const bool is_rich = detail::is_nibble(of_b.format);
      const std::size_t n = is_rich ? 33 : 5;
      const std::size_t k = (is_rich ? 96 : 33) + (random() % 40);
      const Matrix b(of_b, shape_of(of_b, n, k, random), random);
      const PackedView panels = packed(b.view, bytes);
      packed<Scalar>(b.view, of_scalar);
      EXPECT_EQ(bytes, of_scalar);
      for (const std::size_t m : {1, is_rich ? 13 : 7}) {
        const Matrix a(of_a, shape_of(of_a, m, k, random), random);
        const auto expected = bytes_of(by_definition(a.view, b.view));
        EXPECT_EQ(bytes_of(product(a.view, b.view)), expected);
        EXPECT_EQ(bytes_of(product(a.view, panels)), expected);
        EXPECT_EQ(bytes_of(product<Scalar>(a.view, b.view)), expected);
      }
    }
  }
}

TEST(Product, TakesASliceOfALargerMatrix) {
  std::mt19937 random(5);
  const Matrix a(mxint8, MatrixShape{2, 128}, random);
  for (const auto layout : {ScaleLayout::dense, ScaleLayout::swizzled, ScaleLayout::interleaved}) {
    for (const bool nontail : {false, true}) {
      const auto shape = [&](std::size_t lines, std::size_t k, std::size_t stride) -> CodeShape {
        if (nontail) return NonTailShape{.length = k, .columns = lines, .code_stride = stride};
        return MatrixShape{lines, k, 0, stride};
      };
      const Matrix whole({Scaling::mx, Format::e4m3, 32, layout}, shape(300, 384, 0), random);
      // 140 lines from 128 on, and 128 of k from 256 on.
      QuantizedView slice = whole.view;
      slice.shape = shape(140, 128, nontail ? 300 : 384);
      slice.codes += nontail ? (256 * 300) + 128 : (128 * 384) + 256;
      slice.scales += detail::scale_map(whole.view).across_lines(128, 8).offset;
      slice.scale_stride = nontail && layout != ScaleLayout::swizzled ? 300 : 12;

      std::vector<float> values(std::size_t{140} * 128);
      ASSERT_EQ(dequantize(slice, values.data()), Status::ok);
      std::vector<float> expected(values.size());
      for (std::size_t line = 0; line < 140; ++line) {
        for (std::size_t k = 0; k < 128; ++k) {
          expected[nontail ? (k * 140) + line : (line * 128) + k] =
              value_at(whole.view, 128 + line, 256 + k) * scale_at(whole.view, 128 + line, 256 + k);
        }
      }
      EXPECT_EQ(values, expected);
      Bytes bytes;
      EXPECT_EQ(product(a.view, slice), by_definition(a.view, slice));
      EXPECT_EQ(product(a.view, packed(slice, bytes)), by_definition(a.view, slice));
      EXPECT_EQ(product(slice, a.view), by_definition(slice, a.view));

      QuantizedView all = whole.view;
      all.scale_stride = slice.scale_stride;
      bytes.resize(packed_bytes(all));
      EXPECT_EQ(pack(all, bytes.data()).status, Status::ok) << "a stride without a gap";

      slice.scale_stride = layout == ScaleLayout::swizzled ? 13 : 3;
      EXPECT_EQ(dequantize(slice, values.data()), Status::bad_stride);
      EXPECT_EQ(pack(slice, bytes.data()).status, Status::bad_stride);
    }
  }
}

TEST(Product, FixedSchemesGiveTheSameBytesAndRefuseOthers) {
  constexpr FixedScheme fixed_mxfp4{Scaling::mx, Format::e2m1};
  std::mt19937 random(7);
  const Matrix a(mxint8, MatrixShape{5, 64}, random);
  const Matrix b(mxfp4, MatrixShape{9, 64}, random);
  const auto values = random_values<float>(64, 3, 100000);
  const ValueView plain{values.data(), MatrixShape{1, 64}};
  std::vector<float> workspace(matmul_workspace_floats(a.view, b.view));
  std::vector<float> d(45);
  const auto named = [&](const QuantizedView& left, const QuantizedView& right) {
    return matmul<FixedScheme{Scaling::mx, Format::int8}, fixed_mxfp4>(
        left, right, {}, nullptr, d.data(), nullptr, workspace.data());
  };
  ASSERT_EQ(named(a.view, b.view), Status::ok);
  EXPECT_EQ(d, by_definition(a.view, b.view));
  EXPECT_EQ(named(a.view, a.view), Status::bad_option);
  EXPECT_EQ(named(b.view, b.view), Status::bad_option);
  QuantizedView longer = b.view;
  longer.scheme.block_size = 64;
  EXPECT_EQ(named(a.view, longer), Status::bad_option);
  d.resize(9);
  ASSERT_EQ(matmul<fixed_mxfp4>(plain, b.view, {}, nullptr, d.data(), nullptr, workspace.data()),
            Status::ok);
  EXPECT_EQ(d, by_definition(plain, b.view));
}

TEST(Product, RefusesOperandsThatDoNotFit) {
  std::mt19937 random(9);
  const Matrix a({Scaling::mx, Format::e4m3, 64}, MatrixShape{1, 192}, random);
  const Matrix b({Scaling::mx, Format::e2m1, 96}, MatrixShape{1, 192}, random);
  std::vector<float> floats(1000);
  const auto status = [&](const auto& left, const auto& right) {
    return matmul(left, right, {}, nullptr, floats.data(), nullptr, &floats[1], {}, Sync([] {}));
  };
  EXPECT_EQ(status(a.view, b.view), Status::bad_option);
  const ValueView plain{floats.data(), MatrixShape{1, 192}};
  const std::uint8_t* bytes = b.codes.data();
  EXPECT_EQ(status(plain, PackedView{nullptr, mxfp4, 1, 192}), Status::bad_option);
  EXPECT_EQ(status(plain, PackedView{bytes, mxfp4, 1, 191}), Status::bad_option);
  EXPECT_EQ(status(plain, PackedView{bytes, {Scaling::tensor, Format::int8}, 1, 192}),
            Status::bad_option);
  EXPECT_EQ(status(plain, PackedView{bytes, {Scaling::mx, Format::e2m1, 48}, 1, 192}),
            Status::bad_block_size);
  EXPECT_EQ(
      status(ValueView{floats.data(), MatrixShape{1, 192, 100}}, PackedView{bytes, mxfp4, 1, 192}),
      Status::bad_stride);
  EXPECT_EQ(pack(b.view, nullptr).status, Status::bad_option);
}

TEST(Product, RefusesTilesThatDoNotFit) {
  std::mt19937 random(9);
  const Matrix a(tiled(Format::e4m3, 1, 64), MatrixShape{2, 192}, random);
  const Matrix b(tiled(Format::e4m3, 2, 64), MatrixShape{4, 192}, random);
  Bytes bytes;
  const PackedView panels = packed(b.view, bytes);
  std::vector<float> d(8);
  std::vector<float> workspace(matmul_workspace_floats(a.view, b.view));
  const auto status = [&](auto weights, auto change) {
    change(weights);
    return matmul(a.view, weights, {}, nullptr, d.data(), nullptr, workspace.data());
  };
  const auto expect = [&](Status expected, auto change) {
    EXPECT_EQ(status(b.view, change), expected);
    EXPECT_EQ(status(panels, change), expected);
  };
  expect(Status::ok, [](auto& view) { view.scale_stride = 3; });
  expect(Status::ok, [](auto& view) { view.scheme.tile.columns = 200; });
  expect(Status::bad_stride, [](auto& view) { view.scale_stride = 2; });
  expect(Status::bad_block_size, [](auto& view) { view.scheme.tile.columns = 80; });
  expect(Status::bad_option, [](auto& view) { view.scheme.tile.columns = 96; });
  expect(Status::bad_option, [](auto& view) { view.tile_scales = nullptr; });
  expect(Status::bad_scaling, [](auto& view) { view.scheme.scaling = Scaling::tensor; });
  expect(Status::bad_overlap, [&](auto& view) { view.tile_scales = &d[2]; });
  EXPECT_EQ(status(panels, [](PackedView& view) { view.layout = PackedLayout{1}; }),
            Status::bad_layout);
}

TEST(Product, FixedSchemesTakeTilesOfAnyShape) {
  constexpr FixedScheme q8{Scaling::tiled, Format::int8};
  constexpr FixedScheme fp8{Scaling::tiled, Format::e4m3};
  std::mt19937 random(8);
  const auto expect = [&]<FixedScheme OfA, FixedScheme OfB>(const Scheme& of_a,
                                                            const Scheme& of_b) {
    for (const std::size_t m : {1, 4}) {
      const Matrix a(of_a, MatrixShape{m, 300}, random);
      const Matrix b(of_b, MatrixShape{35, 300}, random);
      std::vector<float> workspace(matmul_workspace_floats(a.view, b.view));
      std::vector<float> d(m * 35);
      ASSERT_EQ(
          (matmul<OfA, OfB>(a.view, b.view, {}, nullptr, d.data(), nullptr, workspace.data())),
          Status::ok);
      EXPECT_EQ(bytes_of(d), bytes_of(by_definition(a.view, b.view)));
    }
  };
  for (const std::size_t width : {32, 128, 0}) {
    expect.operator()<q8, FixedScheme{Scaling::nvfp4, Format::e2m1}>(tiled(Format::int8, 1, width),
                                                                     nvfp4);
    expect.operator()<fp8, fp8>(tiled(Format::e4m3, 1, width), tiled(Format::e4m3, 8, 128));
  }
}

TEST(Product, AFullWorkspaceNeedsThreeBarriers) {
  std::mt19937 random(6);
  const std::array cases{std::tuple{mxint8, 32, 2880}, std::tuple{mxint8, 101, 70},
                         std::tuple{tiled(Format::e4m3, 1, 128), 50, 600},
                         std::tuple{Scheme{}, 7, 4000}, std::tuple{mxint8, 20, 0}};
  for (const auto& [scheme, m, k] : cases) {
    const Matrix a(scheme, MatrixShape{std::size_t(m), std::size_t(k)}, random);
    const Matrix b(mxfp4, MatrixShape{3, std::size_t(k)}, random);
    const auto expected = bytes_of(by_definition(a.view, b.view));
    for (const unsigned pe_count : {1, 3}) {
      std::vector<float> workspace(matmul_full_workspace_floats(a.view, b.view, pe_count));
      std::vector<float> d(std::size_t(m) * 3);
      run_together(pe_count, [&](Pe pe, const Sync& sync) {
        int barriers = 0;
        const Status status = matmul(a.view, b.view, {.workspace_floats = workspace.size()},
                                     nullptr, d.data(), nullptr, workspace.data(), pe, [&] {
                                       ++barriers;
                                       sync();
                                     });
        EXPECT_EQ(barriers, 3) << m << " rows of " << k;
        return status;
      });
      EXPECT_EQ(bytes_of(d), expected);
    }
  }
}

TEST(Product, RefusesAWorkspaceThatIsTooSmall) {
  std::mt19937 random(6);
  const Matrix a(mxint8, MatrixShape{2, 64}, random);
  constexpr QuantizedView layer{.scheme = mxint8, .shape = MatrixShape{512, 2880}};
  static_assert(matmul_full_workspace_floats(layer, layer) > matmul_workspace_floats(layer, layer));
  const std::size_t least = matmul_workspace_floats(a.view, a.view);
  std::vector<float> floats(least + 4);
  const auto status = [&](std::size_t given) {
    return matmul(a.view, a.view, {.workspace_floats = given}, nullptr, &floats[least], nullptr,
                  floats.data());
  };
  EXPECT_EQ(status(least), Status::ok);
  EXPECT_EQ(status(least - 1), Status::bad_option);
  EXPECT_EQ(status(least + 1), Status::bad_overlap);
  EXPECT_EQ(status(SIZE_MAX), Status::bad_option);
}

/// What both operands take as floats, which callers may have allocated without asking.
constexpr std::size_t as_floats(std::size_t m, std::size_t n, std::size_t k, std::size_t block) {
  return (m + n) * (((k + 15) / 16 * 16) + ((k + block - 1) / block));
}

TEST(Product, TheWorkspaceIsSmall) {
  constexpr MatmulProblem layer{.m = 1, .n = 4096, .k = 4096, .scaling = Scaling::mx};
  static_assert(matmul_workspace_floats(layer) * sizeof(float) == std::size_t{48} * 1024);
  for (const unsigned pe_count : {1, 4, 64}) {
    for (const std::size_t lines : {std::size_t{1}, std::size_t{40}, std::size_t{1} << 31}) {
      for (const std::size_t k : {0, 1, 33, 5000, 1 << 30}) {
        const MatmulProblem problem{.m = lines, .n = lines, .k = k, .scaling = Scaling::mx};
        const std::size_t floats = matmul_workspace_floats(problem, pe_count);
        EXPECT_LE(floats * sizeof(float), std::size_t{48} * 1024 * pe_count);
        EXPECT_LE(floats, pe_count + as_floats(lines, lines, k, 32));
      }
    }
  }
}

TEST(Product, PackedWeightsAreTheirCodesAndScales) {
  static_assert(packed_bytes({.scheme = mxfp4, .shape = MatrixShape{4096, 4096}}) ==
                std::size_t{4096} * (2048 + 128));
  const Bytes codes{0x21, 0xF3, 0x54, 0xF6};  // Two lines of three codes, with a nibble to spare.
  const Bytes scales{0x30, 0x40};
  Bytes bytes;
  packed({codes.data(),
          scales.data(),
          {Scaling::nvfp4, Format::e2m1, 16, ScaleLayout::dense},
          MatrixShape{2, 3}},
         bytes);
  Bytes expected(std::size_t{32} * 9);
  expected[0] = 0x30;
  expected[1] = 0x40;
  expected[32] = 0x21;
  expected[33] = 0x54;
  expected[64] = 0x03;
  expected[65] = 0x06;
  EXPECT_EQ(bytes, expected);
}

}  // namespace
}  // namespace mxkit::test
