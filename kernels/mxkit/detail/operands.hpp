/// The three kinds of operand of `matmul` and `pack` under one set of names: sizes, scales and
/// checks.
#pragma once

#include "mxkit/detail/checks.hpp"
#include "mxkit/detail/nvfp4/tensor_scale.hpp"
#include "mxkit/detail/pack/layout.hpp"
#include "mxkit/operands.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

/// What A is made of. `halves` are bf16 or fp16.
enum class AKind : uint8_t { codes, halves, floats };

template <class A>
inline constexpr AKind kind_of = AKind::codes;
template <class T>
inline constexpr AKind kind_of<ValueView<T>> = sizeof(T) == 2 ? AKind::halves : AKind::floats;

template <class T>
concept Activations = std::same_as<T, QuantizedView> || kind_of<T> != AKind::codes;
template <class T>
concept Weights = std::same_as<T, QuantizedView> || std::same_as<T, PackedView>;

/// An operand as [lines, k]. A non-tail tensor stores the transpose.
constexpr MatrixShape shape_of(const QuantizedView& operand) {
  const NonTailShape sizes = operand.shape.nontail();
  if (operand.shape.is_nontail()) return {sizes.columns, sizes.length};
  return {sizes.length, sizes.columns};
}
constexpr MatrixShape shape_of(const PackedView& operand) { return {operand.n, operand.k}; }
constexpr MatrixShape shape_of(const Activations auto& plain) { return plain.shape; }

constexpr size_t lines_of(const auto& operand) { return shape_of(operand).rows; }
constexpr size_t k_of(const auto& operand) { return shape_of(operand).columns; }

/// Plain values have no block scales, and no known format.
template <class T>
constexpr Scheme scheme_of(const ValueView<T>&) {
  return {Scaling::tensor, Format{format_count}};
}
constexpr const Scheme& scheme_of(const Weights auto& operand) { return operand.scheme; }

constexpr bool has_tiles(const auto& operand) {
  return spec_of(scheme_of(operand).scaling).has_tiles();
}

/// For an operand that has tiles.
constexpr TileGrid grid_of(const Weights auto& operand) {
  return {operand.scheme.tile, lines_of(operand), k_of(operand), operand.scale_stride};
}
constexpr bool has_whole_rows(const auto& operand) {
  const size_t width = scheme_of(operand).tile.columns;
  return width == 0 || width >= k_of(operand);
}

/// The run of k that shares a scale, or 0 without block scales. A whole row is rounded up.
MXKIT_DETAIL_INLINE constexpr size_t block_of(const auto& operand) {
  if (!has_tiles(operand)) return block_size_of(scheme_of(operand));
  if (has_whole_rows(operand)) return round_up(greater(k_of(operand), 1), block_unit);
  return scheme_of(operand).tile.columns;
}

/// A k-block is the run of k that is summed before scales are applied. It is 0 without block
/// scales.
constexpr size_t k_block_of(const auto& a, const auto& b) {
  if (block_of(a) == 0 || block_of(b) == 0) return greater(block_of(a), block_of(b));
  return lesser(block_of(a), block_of(b));
}

/// Of a checked operand, which has an amax only if its scaling allows one.
float tensor_scale_of(const auto& operand) {
  if constexpr (requires { operand.amax; }) {
    if (operand.amax != 0) return operand_scale(operand.amax);
  }
  return operand.tensor_scale;
}

MXKIT_DETAIL_INLINE Status check_operand(const QuantizedView& operand, Pe pe) {
  const Status status = check_scheme(operand);
  if (status != Status::ok) return status;
  const NonTailShape sizes = operand.shape.nontail();
  if (sizes.outer != 1 || sizes.inner != 1) return Status::bad_option;
  return check_call(sizes, operand.scheme.format, pe, operand.codes, needed_scales(operand));
}

MXKIT_DETAIL_INLINE constexpr Status check_operand(const PackedView& operand, Pe pe) {
  const Scheme scheme{operand.scheme.scaling, operand.scheme.format, operand.scheme.block_size};
  if (operand.layout != PackedLayout::panels_of_32) return Status::bad_layout;
  const Status status = check_scheme(scheme, false, operand.amax);
  if (status != Status::ok) return status;
  const auto* scales = static_cast<const uint8_t*>(operand.tile_scales.data());
  if (!has_tiles(operand)) {
    if (scales != nullptr) return Status::bad_scaling;
    return check_call(shape_of(operand), scheme.format, pe, operand.bytes);
  }
  const Status of_stride = check_tile_stride(grid_of(operand));
  if (of_stride != Status::ok) return of_stride;
  return check_call(shape_of(operand), scheme.format, pe, operand.bytes, scales);
}

template <class T>
MXKIT_DETAIL_INLINE constexpr Status check_operand(const ValueView<T>& operand, Pe pe) {
  static_assert(is_value_type<T>, "mxkit: plain A must be mxkit::Bf16, mxkit::Fp16 or float");
  const MatrixShape shape{operand.shape.rows, operand.shape.columns, operand.shape.value_stride};
  return check_call(shape, Format::e4m3, pe, operand.values);
}

/// A k-block must lie within one block of each operand.
template <class A, class B>
MXKIT_DETAIL_INLINE Status check_operands(const A& a, const B& b, Pe pe) {
  Status status = check_operand(a, pe);
  if (status == Status::ok) status = check_operand(b, pe);
  if (status != Status::ok) return status;
  if (k_of(a) != k_of(b)) return Status::bad_option;
  const auto has_odd_tiles = [](const auto& operand) {
    return has_tiles(operand) && block_of(operand) % block_unit != 0;
  };
  if (has_odd_tiles(a) || has_odd_tiles(b)) return Status::bad_block_size;
  const size_t k_block = k_block_of(a, b);
  const size_t longer = greater(block_of(a), block_of(b));
  const bool is_whole_row = (has_tiles(a) || has_tiles(b)) && longer >= k_of(a);
  const bool nested = k_block <= block_unit || longer % k_block == 0 || is_whole_row;
  return nested ? Status::ok : Status::bad_option;
}

/// The bytes of a checked operand, apart from any block scales that are stored beside them.
MXKIT_DETAIL_INLINE Region elements_at(const QuantizedView& operand) {
  return codes_at(operand.codes, operand.shape.nontail(), operand.scheme.format);
}
MXKIT_DETAIL_INLINE Region elements_at(const PackedView& operand) {
  return array_at(operand.bytes, PanelMap(operand.scheme, operand.k).bytes(operand.n));
}
template <class T>
MXKIT_DETAIL_INLINE Region elements_at(const ValueView<T>& operand) {
  return values_at(operand.values, operand.shape, sizeof(T));
}

/// Scale bytes are among the packed bytes, and tiles' scales are not.
MXKIT_DETAIL_INLINE Region scales_at(const PackedView& operand) {
  return has_tiles(operand) ? scales_at(operand.tile_scales, grid_of(operand)) : Region{};
}
template <class T>
constexpr Region scales_at(const ValueView<T>&) {
  return {};
}

/// One operand of a `MatmulProblem`.
template <class Problem, class Operand>
constexpr QuantizedView view_of(const Problem& problem, const Operand& operand, size_t lines) {
  const MatrixShape tail{lines, problem.k, 0, operand.code_stride};
  const NonTailShape nontail{
      .length = problem.k, .columns = lines, .code_stride = operand.code_stride};
  return {.codes = operand.codes,
          .scales = operand.block_scales,
          .scheme = {problem.scaling, operand.format, problem.block_size, operand.scale_layout},
          .shape = operand.nontail ? CodeShape(nontail) : CodeShape(tail),
          .tensor_scale = operand.tensor_scale,
          .scale_stride = operand.scale_stride};
}

/// The codes of a checked `QuantizedView` of a matrix.
struct StoredCodes {
  const uint8_t* codes;
  size_t stride;  ///< Bytes from one stored row to the next.
  size_t lines;
  size_t k;
  bool nontail;
  bool nibbles;

  /// The whole bytes that so many codes of a row take.
  [[nodiscard]] constexpr size_t bytes(size_t count) const { return count >> (nibbles ? 1 : 0); }
};

constexpr StoredCodes codes_of(const QuantizedView& operand) {
  const Format format = operand.scheme.format;
  return {operand.codes,
          with_strides(operand.shape.nontail(), format).code_stride,
          lines_of(operand),
          k_of(operand),
          operand.shape.is_nontail(),
          spec_of(format).has_nibbles()};
}

/// A checked `QuantizedView` of a matrix, as the loops read it. Without scale bytes, `block` is 0
/// and the map is never read.
struct StoredOperand {
  StoredCodes codes;
  const uint8_t* scales;
  size_t block;
  ScaleMap map;

  MXKIT_DETAIL_INLINE constexpr explicit StoredOperand(const QuantizedView& view)
      : codes(codes_of(view)),
        scales(view.scales),
        block(block_size_of(view.scheme)),
        map(block == 0 ? ScaleMap(ScaleLayout::dense, 0, 0, 1) : scale_map(view)) {}
};

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
