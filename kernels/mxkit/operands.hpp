/// What `matmul` takes besides a `QuantizedView`: plain activations and packed weights.
#pragma once

#include "mxkit/quantized_view.hpp"

namespace mxkit {

/// A matrix of `Bf16`, `Fp16` or `float`, with rows `shape.value_stride` apart.
template <class T>
struct ValueView {
  const T* values = nullptr;
  MatrixShape shape = {};
  float tensor_scale = 1;  ///< It multiplies `matmul`'s sums, as a quantised operand's does.
};
template <class T>
ValueView(const T*, MatrixShape) -> ValueView<T>;

/// An order of packed bytes. docs/numerics.md describes each, and none ever changes.
enum class PackedLayout : std::uint8_t { panels_of_32 };

/// Weights [n, k] in the order that `matmul` reads them. `pack` gives one; the view owns nothing,
/// so you may also build one over bytes that were packed elsewhere.
struct PackedView {
  const std::uint8_t* bytes = nullptr;
  Scheme scheme = {};  ///< Its scale layout is not read.
  std::size_t n = 0;
  std::size_t k = 0;
  float tensor_scale = 1;
  /// These three are as in a `QuantizedView`. Tiles' scales are not among the packed bytes.
  float amax = 0;
  std::size_t scale_stride = 0;
  TileScales tile_scales = nullptr;
  PackedLayout layout = PackedLayout::panels_of_32;
};

/// How a mixture of experts routes its tokens. Sorted by expert, each pair of a token and an expert
/// has a *position*, and each expert has a group of consecutive positions, which may be empty.
struct Groups {
  const std::uint32_t* ends = nullptr;  ///< The position at which each expert's group ends.
  std::size_t count = 0;                ///< How many experts there are.
  /// The row of A that each position reads. Null means that A's rows are the positions.
  const std::uint32_t* a_rows = nullptr;
  /// The row of C and D that each position has, which no other may have. Null means that their rows
  /// are the positions.
  const std::uint32_t* d_rows = nullptr;
  std::size_t d_row_count = 0;  ///< How many rows C and D have. It is read only with `d_rows`.
};

/// An operand's scheme at compile time, for a `matmul` that links nothing else. MX blocks have 32
/// elements, and tiles may have any shape.
struct FixedScheme {
  Scaling scaling;
  Format format;
};

/// What `pack` returns. `view` means nothing unless `status` is `ok`.
struct [[nodiscard]] Packed {
  Status status;
  PackedView view;
};

}  // namespace mxkit
