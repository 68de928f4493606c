/// Random operands, and the definition of their product.
#pragma once

#include <cmath>

#include "support.hpp"

namespace mxkit::test {

inline bool has_e8m0_scales(const QuantizedView& view) {
  return detail::spec_of(view.scheme.scaling).scale_type == detail::ScaleType::e8m0;
}

/// Random codes under scales near 1, without gaps.
struct Matrix {
  Bytes codes;
  Bytes scales;
  std::vector<float> tile_scales;
  QuantizedView view;

  Matrix(const Scheme& scheme, CodeShape shape, std::mt19937& random)
      : codes(code_bytes(scheme.format, shape.matrix())), view{.scheme = scheme, .shape = shape} {
    const detail::FormatSpec spec = detail::spec_of(scheme.format);
    // Most 8-bit floats are large, as a quantiser's are, and none is an Inf or a NaN.
    for (auto& code : codes) {
      code = static_cast<std::uint8_t>(random() | (spec.is_fp8() && random() % 64 != 0 ? 0x40 : 0));
      if (!std::isfinite(detail::decode(scheme.format, code))) code = 0;
    }
    if (detail::block_size_of(scheme) != 0) scales.resize(detail::scale_map(view).bytes());
    const unsigned one = has_e8m0_scales(view) ? 127 : 0x38;
    for (auto& scale : scales) scale = static_cast<std::uint8_t>(one + (random() % 9) - 4);
    view.codes = codes.data();
    view.scales = scales.data();
    if (!detail::has_tiles(view)) return;
    const detail::TileGrid grid = detail::grid_of(view);
    tile_scales.resize(grid.down * grid.across);
    for (float& scale : tile_scales) scale = from_bits(0x3E00'0000 + (random() % 0x0300'0000));
    view.tile_scales = tile_scales.data();
  }
  Matrix(const Matrix&) = delete;
  Matrix& operator=(const Matrix&) = delete;
  Matrix(Matrix&&) = delete;
  Matrix& operator=(Matrix&&) = delete;
  ~Matrix() = default;
};

inline float value_at(const QuantizedView& view, std::size_t line, std::size_t k) {
  return detail::decode(view.scheme.format,
                        detail::scalar::code_at(detail::codes_of(view), line, k));
}
inline float value_at(const ValueView<float>& view, std::size_t line, std::size_t k) {
  return view.values[(line * view.shape.columns) + k];
}

inline float scale_at(const QuantizedView& view, std::size_t line, std::size_t k) {
  if (detail::block_of(view) == 0) return 1;
  if (detail::has_tiles(view))
    return detail::tile_scale(view.tile_scales, detail::grid_of(view).index(line, k));
  const auto run = detail::scale_map(view).across_lines(line, k / detail::block_of(view));
  const std::uint8_t byte = view.scales[run.offset];
  return has_e8m0_scales(view) ? std::ldexp(1.0F, byte - 127) : detail::decode(Format::e4m3, byte);
}
inline float scale_at(const ValueView<float>&, std::size_t, std::size_t) { return 1; }

template <class A>
std::vector<float> by_definition(const A& a, const QuantizedView& b) {
  const std::size_t length = detail::k_of(b);
  const std::size_t k_block = detail::k_block_of(a, b) == 0 ? length : detail::k_block_of(a, b);
  std::vector<float> d;
  for (std::size_t row = 0; row < detail::lines_of(a); ++row) {
    for (std::size_t column = 0; column < detail::lines_of(b); ++column) {
      float total = 0;
      for (std::size_t first = 0; first < length; first += k_block) {
        float sum = 0;
        for (std::size_t k = first; k < std::min(first + k_block, length); ++k)
          sum = std::fma(value_at(a, row, k), value_at(b, column, k), sum);
        total += detail::unfused_product(sum, scale_at(a, row, first) * scale_at(b, column, first));
      }
      d.push_back(total);
    }
  }
  return d;
}

template <class Backend = detail::Backend, class A, class B>
std::vector<float> product(const A& a, const B& b, unsigned pe_count = 1) {
  std::vector<float> workspace(matmul_workspace_floats(a, b, pe_count), from_bits(0x7FC00000));
  std::vector<float> d(detail::lines_of(a) * detail::lines_of(b));
  run_together(pe_count, [&](Pe pe, const Sync& sync) {
    return matmul<Backend>(a, b, {}, nullptr, d.data(), nullptr, workspace.data(), pe, sync);
  });
  return d;
}

template <class Backend = detail::Backend>
PackedView packed(const QuantizedView& view, Bytes& bytes) {
  bytes.assign(packed_bytes(view), poison);
  const Packed result = pack<Backend>(view, bytes.data());
  EXPECT_EQ(result.status, Status::ok);
  return result.view;
}

inline constexpr Scheme mxfp4{Scaling::mx, Format::e2m1};
inline constexpr Scheme mxint8{Scaling::mx, Format::int8};
inline constexpr Scheme nvfp4{Scaling::nvfp4, Format::e2m1};
constexpr Scheme tiled(Format format, std::size_t rows, std::size_t columns) {
  return {.scaling = Scaling::tiled, .format = format, .tile = {rows, columns}};
}

}  // namespace mxkit::test
