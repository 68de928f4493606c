/// The classic first cuBLASLt FP8 call: 16 x 16, A = 1..256, B = 0.2, all in e4m3, with D's amax.
#include <array>
#include <cstdio>
#include <numeric>
#include <vector>

#include "mxkit/mxkit.hpp"

namespace {

using mxkit::Format;
constexpr std::size_t side = 16;

/// A fresh delayed-scaling state has scale 1, which makes this a plain cast.
bool cast_to_e4m3(const std::array<float, side * side>& values, std::uint8_t* codes) {
  float scale = 1;
  float history = 0;
  float scratch = 0;
  const mxkit::Fp8State state{&scale, &history, &scale, &history, 1};
  return mxkit::fp8_cast<Format::e4m3>(values.data(), codes, {side, side}, state, &scratch) ==
         mxkit::Status::ok;
}

}  // namespace

int main() {
  std::array<float, side * side> values{};
  std::array<std::uint8_t, side * side> a{};
  std::array<std::uint8_t, side * side> b{};
  std::iota(values.begin(), values.end(), 1.0F);
  if (!cast_to_e4m3(values, a.data())) return 1;
  values.fill(0.2F);
  if (!cast_to_e4m3(values, b.data())) return 1;

  // Scales and alpha default to 1 and beta to 0, so C may be null.
  const mxkit::MatmulProblem problem{.m = side,
                                     .n = side,
                                     .k = side,
                                     .a = {a.data(), Format::e4m3},
                                     .b = {b.data(), Format::e4m3}};
  std::vector<float> workspace(mxkit::matmul_workspace_floats(problem));
  std::array<mxkit::Fp8<Format::e4m3>, side * side> d{};
  float amax = 0;
  if (mxkit::matmul(problem, nullptr, d.data(), &amax, workspace.data()) != mxkit::Status::ok)
    return 1;

  for (std::size_t i = 0; i < d.size(); ++i)
    std::printf("%02x%c", d[i].bits, i % side == side - 1 ? '\n' : ' ');
  std::printf("// amax %.9g\n", amax);
}
