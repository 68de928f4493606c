/// A quantised tensor. Quantisers give it; `dequantize` and `matmul` take it.
#pragma once

#include <optional>

#include "mxkit/types.hpp"

namespace mxkit {

/// What shares a scale. Each has a row in detail/scalings.hpp.
enum class Scaling : std::uint8_t { tensor, mx, nvfp4, tiled };

/// The rows and columns that share a float scale. A size of 0 is the whole axis.
struct TileShape {
  std::size_t rows = 128;
  std::size_t columns = 128;
};

/// Points to a scale for each tile, row by row, as `float`, `Bf16` or `Fp16`.
class TileScales {
 public:
  enum class Type : std::uint8_t { fp32, bf16, fp16 };

  constexpr TileScales(std::nullptr_t = nullptr) {}
  constexpr TileScales(const float* scales) : data_(scales) {}
  constexpr TileScales(const Bf16* scales) : data_(scales), type_(Type::bf16) {}
  constexpr TileScales(const Fp16* scales) : data_(scales), type_(Type::fp16) {}

  [[nodiscard]] constexpr const void* data() const { return data_; }
  [[nodiscard]] constexpr Type type() const { return type_; }
  [[nodiscard]] constexpr std::size_t bytes_each() const { return type_ == Type::fp32 ? 4 : 2; }

 private:
  const void* data_ = nullptr;
  Type type_ = Type::fp32;
};

/// How codes and scales fit together.
struct Scheme {
  Scaling scaling = Scaling::mx;
  /// FP8 under `Scaling::tensor`, FP8 or int8 under `Scaling::tiled`, and e2m1 under NVFP4.
  Format format = Format::e4m3;
  std::size_t block_size = 32;                             ///< For MX. NVFP4's is always 16.
  std::optional<ScaleLayout> scale_layout = std::nullopt;  ///< By default, the quantiser's default.
  TileShape tile = {};                                     ///< For `Scaling::tiled`.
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
/// nothing, so you may also build one over stored weights. NVFP4 and tiled tensors are never
/// non-tail.
struct QuantizedView {
  const std::uint8_t* codes = nullptr;
  const std::uint8_t* scales = nullptr;  ///< For MX and NVFP4. It must be null otherwise.
  Scheme scheme = {};
  CodeShape shape = {};  // NOLINT(readability-redundant-member-init): callers may leave it out.
  float tensor_scale = 1;
  /// For NVFP4 only. If not 0, the tensor scale is made from this amax, and `tensor_scale` is not
  /// read.
  float amax = 0;
  /// For a slice of a larger tensor: how many scales a row of that tensor's has, with its padding.
  /// 0 means the view's own. See "Slices" in docs/kernels.md.
  std::size_t scale_stride = 0;
  TileScales tile_scales = nullptr;  ///< For `Scaling::tiled`. It must be null otherwise.
};

/// What a quantiser returns. `view` means nothing unless `status` is `ok`.
struct [[nodiscard]] Quantized {
  Status status;
  QuantizedView view;
};

}  // namespace mxkit
