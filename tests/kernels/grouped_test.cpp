/// Grouped products, held to the definition of each expert's own product.
#include <deque>

#include "products.hpp"

namespace mxkit::test {
namespace {

using Rows = std::vector<std::uint32_t>;
constexpr float untouched = 12345;

/// Experts of one scheme, each with its own codes, scales, tensor scale and bias.
struct Layer {
  std::deque<Matrix> matrices;
  std::vector<QuantizedView> experts;
  std::vector<float> bias;
  std::size_t n;

  Layer(const Scheme& scheme, std::size_t count, MatrixShape shape, std::mt19937& random)
      : bias(random_values<float>(count * shape.rows, 2, 1U << 30)), n(shape.rows) {
    for (std::size_t expert = 0; expert < count; ++expert) {
      experts.push_back(matrices.emplace_back(scheme, shape, random).view);
      experts.back().tensor_scale = 0.3F * static_cast<float>(expert + 1);
    }
  }

  template <class A>
  [[nodiscard]] std::vector<float> expected(const A& a, const Groups& groups,
                                            std::size_t rows) const {
    std::vector<float> d(rows * n, untouched);
    for (std::size_t expert = 0, at = 0; expert < groups.count; ++expert) {
      const std::vector<float> sums = by_definition(a, experts[expert]);
      for (; at < groups.ends[expert]; ++at) {
        const std::size_t from = groups.a_rows != nullptr ? groups.a_rows[at] : at;
        const std::size_t to = groups.d_rows != nullptr ? groups.d_rows[at] : at;
        for (std::size_t column = 0; column < n; ++column) {
          d[(to * n) + column] =
              detail::unfused_product(experts[expert].tensor_scale, sums[(from * n) + column]) +
              bias[(expert * n) + column];
        }
      }
    }
    return d;
  }

  template <class A>
  void expect_right(const A& a, const Groups& groups, std::size_t rows, unsigned pe_count) const {
    std::vector<float> workspace(grouped_matmul_workspace_floats(a, experts[0], pe_count));
    std::vector<float> d(rows * n, untouched);
    float amax = 0;
    run_together(pe_count, [&](Pe pe, const Sync& sync) {
      int barriers = 0;
      const Status status = grouped_matmul(a, experts.data(), groups, {.bias = bias.data()},
                                           nullptr, d.data(), &amax, workspace.data(), pe, [&] {
                                             ++barriers;
                                             sync();
                                           });
      EXPECT_EQ(barriers, 2);
      return status;
    });
    EXPECT_EQ(bytes_of(d), bytes_of(expected(a, groups, rows)));
    float largest = 0;
    for (const float each : d)
      largest = each == untouched ? largest : std::max(largest, std::abs(each));
    EXPECT_EQ(amax, largest);
  }
};

TEST(Grouped, EachGroupHasItsOwnExpert) {
  std::mt19937 random(1);
  const Rows ends{0, 1, 1, 3, 14, 14};
  const std::array pairs{std::pair{mxint8, mxfp4}, std::pair{tiled(Format::int8, 1, 32), nvfp4},
                         std::pair{tiled(Format::e4m3, 3, 64), tiled(Format::e4m3, 16, 64)}};
  for (const auto& [of_a, of_b] : pairs) {
    const Layer layer(of_b, ends.size(), {37, 100}, random);
    const Matrix a(of_a, MatrixShape{14, 100}, random);
    for (const unsigned pe_count : {1, 3, 5})
      layer.expect_right(a.view, {ends.data(), ends.size()}, 14, pe_count);
  }
}

TEST(Grouped, ReadsAndWritesTokensWhereTheyLie) {
  std::mt19937 random(2);
  const Rows ends{4, 4, 5, 12};
  const Rows tokens{0, 1, 2, 5, 3, 0, 1, 3, 4, 5, 2, 2};
  const Rows slots{1, 2, 3, 12, 7, 0, 4, 5, 9, 10, 11, 6};
  const Layer layer(mxfp4, ends.size(), {40, 70}, random);
  const Matrix a({Scaling::mx, Format::int8, 32, ScaleLayout::swizzled}, MatrixShape{6, 70},
                 random);
  const auto values = random_values<float>(std::size_t{6} * 70, 3, 1U << 30);
  const Groups both{ends.data(), ends.size(), tokens.data(), slots.data(), 14};
  for (const unsigned pe_count : {1, 4}) {
    layer.expect_right(a.view, both, 14, pe_count);
    layer.expect_right(a.view, {ends.data(), ends.size(), tokens.data()}, 12, pe_count);
    layer.expect_right(ValueView{values.data(), MatrixShape{6, 70}}, both, 14, pe_count);
  }
}

TEST(Grouped, PesShareTheWorkEvenly) {
  std::mt19937 random(3);
  const std::array routings{Rows{1, 2, 3, 4, 5, 6, 7, 8},
                            Rows{1, 3, 4, 6, 7, 9, 10, 12, 13, 13, 16}, Rows{1, 2, 3, 20}};
  for (const Rows& ends : routings) {
    const std::size_t m = ends.back();
    const Matrix a(mxint8, MatrixShape{m, 32}, random);
    for (const std::size_t n : {32, 96, 160}) {
      const Layer layer(mxfp4, ends.size(), {n, 32}, random);
      layer.expect_right(a.view, {ends.data(), ends.size()}, m, 4);
      std::vector<float> workspace(grouped_matmul_workspace_floats(a.view, layer.experts[0], 4));
      for (unsigned index = 0; index < 4; ++index) {
        std::vector<float> d(m * n, untouched);
        ASSERT_EQ(
            grouped_matmul(a.view, layer.experts.data(), {ends.data(), ends.size()}, {}, nullptr,
                           d.data(), nullptr, workspace.data(), {index, 4}, Sync([] {})),
            Status::ok);
        EXPECT_EQ(std::ranges::count(d, untouched), m * n * 3 / 4);
      }
    }
  }
}

TEST(Grouped, RefusesBadRoutingAndWritesNothing) {
  std::mt19937 random(4);
  Layer layer(mxfp4, 3, {2, 32}, random);
  const Matrix a(mxint8, MatrixShape{3, 32}, random);
  std::vector<float> workspace(grouped_matmul_workspace_floats(a.view, layer.experts[0]));
  const auto status = [&](const Rows& ends, const Rows& from = {}, const Rows& to = {}) {
    std::vector<float> d(std::size_t{5000} * 2, untouched);
    const Groups groups{ends.data(), ends.size(), from.data(), to.data(), 5000};
    const Status found = grouped_matmul<FixedScheme{Scaling::mx, Format::int8},
                                        FixedScheme{Scaling::mx, Format::e2m1}>(
        a.view, layer.experts.data(), groups, {}, nullptr, d.data(), nullptr, workspace.data());
    EXPECT_EQ(std::ranges::count(d, untouched), found == Status::ok ? 9994 : 10000);
    return found;
  };
  EXPECT_EQ(status({1, 2, 3}), Status::ok);
  EXPECT_EQ(status({2, 1, 3}), Status::bad_option);
  EXPECT_EQ(status({1, 4, 3}), Status::bad_option);
  EXPECT_EQ(status({1, 2, 2}), Status::bad_option);
  EXPECT_EQ(status({}), Status::bad_option);
  EXPECT_EQ(status({1, 2, 3}, {2, 2, 0}, {4999, 0, 2048}), Status::ok);
  EXPECT_EQ(status({1, 2, 3}, {2, 3, 0}), Status::bad_option);
  EXPECT_EQ(status({1, 2, 3}, {}, {5000, 0, 1}), Status::bad_option);
  EXPECT_EQ(status({1, 2, 3}, {}, {4999, 0, 4999}), Status::bad_option);

  layer.experts[1].codes = reinterpret_cast<const std::uint8_t*>(workspace.data());
  EXPECT_EQ(status({1, 2, 3}), Status::bad_overlap);
  layer.experts[1].codes = nullptr;
  EXPECT_EQ(status({1, 1, 3}), Status::ok) << "an expert without rows need not be loaded";
  EXPECT_EQ(status({1, 2, 3}), Status::bad_option);
  for (const Scheme& other :
       {Scheme{Scaling::mx, Format::e1m2}, Scheme{Scaling::mx, Format::e2m1, 64}}) {
    layer.experts[2].scheme = other;
    EXPECT_EQ(status({1, 1, 3}), Status::bad_option);
  }
  layer.experts[2].scheme = mxfp4;
  layer.experts[2].shape = MatrixShape{1, 32};
  EXPECT_EQ(status({1, 1, 3}), Status::bad_option);
  layer.experts[2] = std::exchange(layer.experts[0], {});
  EXPECT_EQ(status({0, 0, 3}), Status::ok) << "nor need the first";
}

TEST(Grouped, WithoutTokensTheAmaxIsZero) {
  const Rows ends{0, 0};
  const std::array<PackedView, 2> experts{};
  float amax = 5;
  run_together(3, [&](Pe pe, const Sync& sync) {
    const Status status =
        grouped_matmul(QuantizedView{}, experts.data(), {ends.data(), 2}, {}, nullptr,
                       static_cast<float*>(nullptr), &amax, nullptr, pe, sync);
    EXPECT_EQ(amax, 0);
    return status;
  });
}

TEST(Grouped, RefusesListsThatItWouldOverwrite) {
  std::mt19937 random(5);
  const Layer layer(mxfp4, 1, {1, 32}, random);
  const Matrix a(mxint8, MatrixShape{1, 32}, random);
  std::vector<float> workspace(grouped_matmul_workspace_floats(a.view, layer.experts[0]));
  std::uint32_t end = 1;
  EXPECT_EQ(grouped_matmul(a.view, layer.experts.data(), {&end, 1}, {}, nullptr,
                           reinterpret_cast<float*>(&end), nullptr, workspace.data()),
            Status::bad_overlap);
}

}  // namespace
}  // namespace mxkit::test
