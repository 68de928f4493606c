/// A cuBLASLt FP8 call with a bias, ported to `mxkit::matmul`. It prints D, and then D's amax.
///
/// cuBLASLt's matrices are column-major, and its FP8 form is D = A^T * B. mxkit's are row-major,
/// and its form is D = A * B^T. The same bytes serve both once the two operands change places.
#include <array>
#include <cstdio>
#include <numeric>
#include <vector>

#include "mxkit/mxkit.hpp"

namespace {

using mxkit::Format;

// The sizes as cuBLASLt has them. A is k x m, B is k x n, D is m x n, and the bias has m entries.
constexpr std::size_t m = 32;
constexpr std::size_t n = 16;
constexpr std::size_t k = 48;

/// `columns` columns of k values that rise by `step`, in e4m3. A fresh delayed-scaling state has
/// scale 1, which makes this a plain cast.
std::vector<std::uint8_t> ramp(std::size_t columns, float step) {
  std::vector<float> values(columns * k);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = step * static_cast<float>(i);
  float scale = 1;
  float history = 0;
  float scratch = 0;
  const mxkit::Fp8State state{&scale, &history, &scale, &history, 1};
  std::vector<std::uint8_t> codes(values.size());
  const mxkit::Status status =
      mxkit::fp8_cast<Format::e4m3>(values.data(), codes.data(), {columns, k}, state, &scratch);
  if (status != mxkit::Status::ok) codes.clear();
  return codes;
}

}  // namespace

int main() {
  const std::vector<std::uint8_t> a = ramp(m, 0x1p-9F);
  const std::vector<std::uint8_t> b = ramp(n, 0x1p-10F);
  if (a.empty() || b.empty()) return 1;
  std::array<float, m> bias{};
  std::iota(bias.begin(), bias.end(), -16.0F);

  // Scales and alpha default to 1 and beta to 0, so C may be null.
  const mxkit::MatmulProblem problem{.m = n,
                                     .n = m,
                                     .k = k,
                                     .a = {b.data(), Format::e4m3},
                                     .b = {a.data(), Format::e4m3},
                                     .bias = bias.data()};
  std::vector<float> workspace(mxkit::matmul_workspace_floats(problem));
  std::array<mxkit::Fp8<Format::e4m3>, m * n> d{};
  float amax = 0;
  if (mxkit::matmul(problem, nullptr, d.data(), &amax, workspace.data()) != mxkit::Status::ok)
    return 1;

  // Each line is a column of cuBLASLt's D.
  for (std::size_t i = 0; i < d.size(); ++i)
    std::printf("%02x%c", d[i].bits, i % m == m - 1 ? '\n' : ' ');
  std::printf("// amax %.9g\n", amax);
}
