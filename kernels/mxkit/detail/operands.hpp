/// The three kinds of operand under one set of names: sizes, scales and checks.
#pragma once

#include "mxkit/detail/checks.hpp"
#include "mxkit/detail/nvfp4/tensor_scale.hpp"
#include "mxkit/detail/pack/layout.hpp"
#include "mxkit/operands.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

template <class T>
inline constexpr bool is_plain = false;
template <class T>
inline constexpr bool is_plain<ValueView<T>> = true;

template <class T>
concept Activations = std::same_as<T, QuantizedView> || is_plain<T>;
template <class T>
concept Weights = std::same_as<T, QuantizedView> || std::same_as<T, PackedView>;

/// An operand is [lines, k], or [k, lines] if it is a non-tail tensor.
constexpr size_t lines_of(const QuantizedView& operand) {
  const NonTailShape sizes = operand.shape.nontail();
  return operand.shape.is_nontail() ? sizes.columns : sizes.length;
}
constexpr size_t lines_of(const PackedView& operand) { return operand.n; }
template <class T>
constexpr size_t lines_of(const ValueView<T>& operand) {
  return operand.shape.rows;
}

constexpr size_t k_of(const QuantizedView& operand) {
  const NonTailShape sizes = operand.shape.nontail();
  return operand.shape.is_nontail() ? sizes.length : sizes.columns;
}
constexpr size_t k_of(const PackedView& operand) { return operand.k; }
template <class T>
constexpr size_t k_of(const ValueView<T>& operand) {
  return operand.shape.columns;
}

/// Plain values have no block scales, and no known format.
template <class T>
constexpr Scheme scheme_of(const ValueView<T>&) {
  return {Scaling::tensor, Format{format_count}};
}
constexpr const Scheme& scheme_of(const Weights auto& operand) { return operand.scheme; }

/// 0 without block scales.
constexpr size_t block_of(const auto& operand) { return block_size_of(scheme_of(operand)); }

/// The products that are summed before a scale is applied, or 0 if there are no block scales.
template <class A, class B>
constexpr size_t k_block_of(const A& a, const B& b) {
  if (block_of(a) == 0 || block_of(b) == 0) return greater(block_of(a), block_of(b));
  return lesser(block_of(a), block_of(b));
}

template <class Operand>
float tensor_scale_of(const Operand& operand) {
  if constexpr (is_plain<Operand>) {
    return operand.tensor_scale;
  } else {
    return operand.amax != 0 ? operand_scale(operand.amax) : operand.tensor_scale;
  }
}

MXKIT_DETAIL_INLINE constexpr Status check_operand(const QuantizedView& operand, Pe pe) {
  const Status status = check_scheme(operand);
  if (status != Status::ok) return status;
  const NonTailShape sizes = operand.shape.nontail();
  if (sizes.outer != 1 || sizes.inner != 1) return Status::bad_option;
  const MatrixShape shape{sizes.length, sizes.columns, 0, sizes.code_stride};
  return check_call(shape, operand.scheme.format, pe, operand.codes, needed_scales(operand));
}

MXKIT_DETAIL_INLINE constexpr Status check_operand(const PackedView& operand, Pe pe) {
  const Scheme scheme{operand.scheme.scaling, operand.scheme.format, operand.scheme.block_size};
  const Status status = check_scheme(scheme, false, operand.amax);
  if (status != Status::ok) return status;
  return check_call(MatrixShape{operand.n, operand.k}, scheme.format, pe, operand.bytes);
}

template <class T>
MXKIT_DETAIL_INLINE constexpr Status check_operand(const ValueView<T>& operand, Pe pe) {
  static_assert(is_value_type<T>, "mxkit: plain A must be mxkit::Bf16, mxkit::Fp16 or float");
  const MatrixShape shape{operand.shape.rows, operand.shape.columns, operand.shape.value_stride};
  return check_call(shape, Format::e4m3, pe, operand.values);
}

/// A k-block must lie within one block of each operand.
template <class A, class B>
constexpr Status check_operands(const A& a, const B& b, Pe pe) {
  Status status = check_operand(a, pe);
  if (status == Status::ok) status = check_operand(b, pe);
  if (status != Status::ok) return status;
  const size_t k_block = k_block_of(a, b);
  const bool nested = k_block <= block_unit || greater(block_of(a), block_of(b)) % k_block == 0;
  return k_of(a) == k_of(b) && nested ? Status::ok : Status::bad_option;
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

constexpr Region scales_at(const PackedView&) { return {}; }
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

/// A map that is never read stands in where there are no block scales.
MXKIT_DETAIL_INLINE constexpr ScaleMap scales_of(const QuantizedView& operand) {
  return block_of(operand) == 0 ? ScaleMap(ScaleLayout::dense, 0, 0, 1) : scale_map(operand);
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
