/// Outputs that share bytes with other buffers, and fields that a scaling has no use for.
#include <set>

#include "support.hpp"

namespace mxkit::test {
namespace {

using Floats = std::vector<float>;

TEST(Overlap, TwoRegionsShareAByteExactlyIfTheirSetsOfBytesDo) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp)
  const Bytes memory(256);
  unsigned apart_but_interleaved = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    detail::Region regions[2];
    std::set<const std::uint8_t*> bytes;
    std::size_t total = 0;
    for (detail::Region& region : regions) {
      const std::uint8_t* first = &memory[random() % 24];
      const std::size_t width = random() % 5;
      region = {first, random() % 4, width, width + (random() % 12)};
      for (std::size_t at = 0; at < region.rows * width; ++at)
        bytes.insert(first + (at / width * region.stride) + (at % width));
      total += region.rows * width;
    }
    const auto& [a, b] = regions;
    const Status status =
        detail::check_apart<1>([&] { return detail::Regions{regions[0], regions[1]}; });
    ASSERT_EQ(status, bytes.size() == total ? Status::ok : Status::bad_overlap);
    apart_but_interleaved +=
        static_cast<unsigned>(status == Status::ok && a.has_bytes() && b.has_bytes() &&
                              a.begin() < b.end() && b.begin() < a.end());
  }
  EXPECT_GT(apart_but_interleaved, 100U);
}

/// Buffers of 1024 bytes each, any of which may be moved onto the start of another.
class Arena {
 public:
  Arena(std::size_t moved, std::size_t onto) : moved_(moved), onto_(onto) {}
  template <class T = std::uint8_t>
  T* at(std::size_t slot) {
    return reinterpret_cast<T*>(&floats_[256 * (slot == moved_ ? onto_ : slot)]);
  }
  [[nodiscard]] bool is_unwritten() const { return floats_ == Floats(floats_.size(), 0.75F); }

 private:
  std::size_t moved_;
  std::size_t onto_;
  Floats floats_ = Floats(std::size_t{16} * 256, 0.75F);
};

/// The call writes the first `outputs` of its `buffers`. `in_place` pairs may be one buffer.
void expect_overlaps_refused(std::size_t outputs, std::size_t buffers,
                             const std::function<Status(Arena&)>& call,
                             const std::set<std::pair<std::size_t, std::size_t>>& in_place = {}) {
  for (std::size_t first = 0; first < buffers; ++first) {
    for (std::size_t second = first; second < buffers; ++second) {
      Arena arena(second, first);
      const bool is_legal =
          first == second || first >= outputs || in_place.contains({first, second});
      EXPECT_EQ(call(arena), is_legal ? Status::ok : Status::bad_overlap) << first << " " << second;
      EXPECT_TRUE(is_legal || arena.is_unwritten());
    }
  }
}

constexpr MatrixShape shape{2, 32};
constexpr Nvfp4Options dense{.scale_layout = ScaleLayout::dense};

QuantizedView view_at(Arena& arena, std::size_t slot) {
  return {arena.at(slot), arena.at(slot + 1), {}, shape};
}

Fp8State state_at(Arena& arena, std::size_t next, std::size_t old) {
  return {arena.at<float>(old), arena.at<float>(old + 1), arena.at<float>(next),
          arena.at<float>(next + 1), 4};
}

TEST(Overlap, EveryQuantiserRefusesIt) {
  expect_overlaps_refused(2, 3, [](Arena& m) {
    return mx_quantize_tail<Format::e2m1>(m.at<float>(2), m.at(0), m.at(1), shape);
  });
  expect_overlaps_refused(2, 3, [](Arena& m) {
    return nvfp4_amax(m.at<float>(2), shape, m.at<float>(0), m.at<float>(1));
  });
  expect_overlaps_refused(4, 6, [](Arena& m) {
    return nvfp4_quantize(m.at<float>(4), m.at<float>(5), {m.at(0), m.at(1), m.at(2), m.at(3)},
                          shape, dense);
  });
  expect_overlaps_refused(2, 3, [](Arena& m) {
    return tiled_quantize<Format::int8>(m.at<float>(2), m.at(0), m.at<float>(1), shape, {1, 32});
  });
  const auto cast = [](Arena& m) {
    return fp8_cast<Format::e4m3>(m.at<float>(4), m.at(0), shape, state_at(m, 2, 5),
                                  m.at<float>(1));
  };
  expect_overlaps_refused(4, 7, cast, {{2, 5}, {3, 6}});
}

TEST(Overlap, EveryQuantiserOfTrainingRefusesIt) {
  constexpr BatchShape batch{1, 2, 32};
  expect_overlaps_refused(4, 5, [&](Arena& m) {
    return to_mx_dual<Format::e2m1>(m.at<float>(4), m.at(0), m.at(1), m.at(2), m.at(3), batch)
        .status;
  });
  expect_overlaps_refused(2, 3, [](Arena& m) {
    const std::uint32_t end = 2;
    return mx_quantize_grouped<Format::e2m1>(m.at<float>(2), m.at(0), m.at(1), shape, {&end, 1});
  });
  expect_overlaps_refused(4, 7, [](Arena& m) {
    return to_nvfp4_rotated(m.at<float>(4), m.at<float>(5), m.at<float>(6),
                            {m.at(0), m.at(1), m.at(2), m.at(3)}, {16, 2}, dense)
        .status;
  });
}

TEST(Overlap, EveryReaderOfAViewRefusesIt) {
  expect_overlaps_refused(1, 3, [](Arena& m) { return dequantize(view_at(m, 1), m.at<float>(0)); });
  expect_overlaps_refused(1, 4, [](Arena& m) {
    return nvfp4_dequantize(m.at(1), m.at(2), m.at<float>(3), m.at<float>(0), shape, dense);
  });
  expect_overlaps_refused(1, 3, [](Arena& m) {
    const QuantizedView nibbles{m.at(1), m.at(2), {Scaling::mx, Format::e2m1}, shape};
    return pack(nibbles, m.at(0)).status;
  });
  const auto product = [](Arena& m) {
    return matmul(view_at(m, 3), view_at(m, 5), {.beta = 1, .bias = m.at<float>(7)}, m.at<float>(8),
                  m.at<float>(0), m.at<float>(1), m.at<float>(2));
  };
  expect_overlaps_refused(3, 9, product, {{0, 8}});
  const auto dot = [](Arena& m) {
    const Fp8DotOperand<float> a{m.at<float>(9), m.at(3), 2, state_at(m, 4, 10)};
    const Fp8DotOperand<float> b{m.at<float>(12), m.at(6), 2, state_at(m, 7, 13)};
    return fp8_dot<Genre::ocp>(a, b, 32, m.at<float>(0), m.at<float>(1), m.at<float>(2));
  };
  expect_overlaps_refused(9, 15, dot, {{4, 10}, {5, 11}, {7, 13}, {8, 14}});
}

TEST(Overlap, SlicesThatShareNoByteAreLegal) {
  // Each row has 4 values, then their 4 codes and a scale that is read from there.
  Floats rows(std::size_t{3} * 6, 0);
  auto* const bytes = reinterpret_cast<std::uint8_t*>(rows.data());
  for (std::size_t row = 0; row < 3; ++row) {
    std::fill_n(bytes + (24 * row) + 16, 4, 0x38);
    bytes[(24 * row) + 20] = 128 + row;
  }
  QuantizedView view{.codes = bytes + 16,
                     .scales = bytes + 20,
                     .shape = MatrixShape{3, 4, 0, 24},
                     .scale_stride = 24};
  EXPECT_EQ(dequantize(view, rows.data(), 6), Status::ok);
  EXPECT_EQ((Floats{rows[0], rows[9], rows[15]}), (Floats{2, 4, 8}));
  view.scales = bytes + 15;
  EXPECT_EQ(dequantize(view, rows.data(), 6), Status::bad_overlap);
}

TEST(Overlap, PaddingThatIsNeverReadMayHoldAnOutput) {
  Arena arena(0, 0);
  const QuantizedView expert{arena.at(2), arena.at(0), {Scaling::nvfp4, Format::e2m1}, shape};
  EXPECT_EQ(dequantize(expert, arena.at<float>(0) + 2), Status::ok);
}

TEST(Scaling, WhatItHasNoUseForIsRefused) {
  Arena m(0, 0);
  const MatmulOperand both{.codes = m.at(0), .block_scales = m.at(1)};
  const MatmulProblem unscaled{.m = 1, .n = 1, .k = 32, .a = both, .b = both};
  EXPECT_EQ(matmul(unscaled, nullptr, m.at<float>(2), nullptr, m.at<float>(3)),
            Status::bad_scaling);
  const QuantizedView with_scales{m.at(0), m.at(1), {Scaling::tensor}, shape};
  QuantizedView with_amax = view_at(m, 0);
  with_amax.amax = 3;
  for (const QuantizedView& view : {with_scales, with_amax}) {
    EXPECT_EQ(dequantize(view, m.at<float>(2)), Status::bad_scaling);
    EXPECT_EQ(pack(view, m.at(2)).status, Status::bad_scaling);
  }
  EXPECT_EQ(nvfp4_quantize(m.at<float>(0), nullptr, {}, shape), Status::bad_option);
  EXPECT_TRUE(m.is_unwritten());
}

}  // namespace
}  // namespace mxkit::test
