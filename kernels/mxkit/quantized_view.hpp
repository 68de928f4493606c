/// A quantised tensor. Quantisers give it; `dequantize` and `matmul` take it.
#pragma once

#include <optional>

#include "mxkit/types.hpp"

namespace mxkit {

/// What shares a scale. Each has a row in detail/scalings.hpp.
enum class Scaling : std::uint8_t { tensor, mx, nvfp4 };

/// How codes and scales fit together.
struct Scheme {
  Scaling scaling = Scaling::mx;
  Format format = Format::e4m3;  ///< Of 8 bits under `Scaling::tensor`; e2m1 under NVFP4.
  std::size_t block_size = 32;   ///< For MX. NVFP4's is always 16.
  std::optional<ScaleLayout> scale_layout = std::nullopt;  ///< By default, the quantiser's default.
};

/// A `MatrixShape`, for a tail tensor, or a `NonTailShape`. It does not keep `value_stride`.
class CodeShape {
 public:
  constexpr CodeShape(const MatrixShape& shape = {})
      : sizes_{.length = shape.rows, .columns = shape.columns, .code_stride = shape.code_stride} {}
  constexpr CodeShape(const NonTailShape& shape) : sizes_(shape), is_nontail_(true) {
    sizes_.value_stride = 0;
  }

  [[nodiscard]] constexpr bool is_nontail() const { return is_nontail_; }
  [[nodiscard]] constexpr NonTailShape nontail() const { return sizes_; }
  /// As it is stored: [all axes but the last, the last].
  [[nodiscard]] constexpr MatrixShape matrix() const {
    return {sizes_.outer * sizes_.length * sizes_.inner, sizes_.columns, 0, sizes_.code_stride};
  }

 private:
  NonTailShape sizes_;
  bool is_nontail_ = false;
};

/// An element is its code's value, times its block's scale, times `tensor_scale`. The view owns
/// nothing, so you may also build one over stored weights. NVFP4 is never non-tail.
struct QuantizedView {
  const std::uint8_t* codes = nullptr;
  const std::uint8_t* scales = nullptr;  ///< It must be null under `Scaling::tensor`.
  Scheme scheme = {};
  CodeShape shape = {};  // NOLINT(readability-redundant-member-init): callers may leave it out.
  float tensor_scale = 1;
  /// For NVFP4 only. If not 0, the tensor scale is made from this amax, and `tensor_scale` is not
  /// read.
  float amax = 0;
  /// For a slice of a larger tensor: how many scales a row of that tensor's has, with its padding.
  /// 0 means the view's own. See "Slices" in docs/kernels.md.
  std::size_t scale_stride = 0;
};

/// What a quantiser returns. `view` means nothing unless `status` is `ok`.
struct [[nodiscard]] Quantized {
  Status status;
  QuantizedView view;
};

}  // namespace mxkit
