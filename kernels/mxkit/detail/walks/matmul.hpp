/// The product: the PEs decode both operands into the workspace once, meet, and then each sums
/// whole elements of D in rising k.
#pragma once

#include "mxkit/detail/amax.hpp"
#include "mxkit/detail/checks.hpp"
#include "mxkit/detail/float_mode.hpp"
#include "mxkit/detail/nvfp4_geometry.hpp"
#include "mxkit/detail/scalar/decode.hpp"
#include "mxkit/detail/scalar/matmul.hpp"
#if MXKIT_DETAIL_RVV
#include "mxkit/detail/rvv/decode.hpp"
#include "mxkit/detail/rvv/matmul.hpp"
#endif

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail {

inline float tensor_scale_of(const QuantizedView& view) {
  const bool from_amax = view.scheme.scaling == Scaling::nvfp4 && view.amax != 0;
  return from_amax ? operand_scale(view.amax) : view.tensor_scale;
}

/// An operand is [lines, k] if it is a tail tensor, and [k, lines] if not.
constexpr size_t lines_of(const QuantizedView& operand) {
  const MatrixShape shape = operand.shape.matrix();
  return operand.shape.is_nontail() ? shape.columns : shape.rows;
}

constexpr size_t k_of(const QuantizedView& operand) {
  const MatrixShape shape = operand.shape.matrix();
  return operand.shape.is_nontail() ? shape.rows : shape.columns;
}

/// One operand of a `MatmulProblem`.
template <class Problem, class Operand>
constexpr QuantizedView view_of(const Problem& problem, const Operand& operand, size_t lines) {
  const MatrixShape tail{lines, problem.k, 0, operand.code_stride};
  const NonTailShape nontail{
      .length = problem.k, .columns = lines, .code_stride = operand.code_stride};
  const Scheme scheme{problem.scaling, operand.format, problem.block_size, operand.scale_layout};
  return {operand.codes, operand.block_scales, scheme,
          operand.nontail ? CodeShape(nontail) : CodeShape(tail), operand.tensor_scale};
}

constexpr size_t blocks_of(const QuantizedView& operand) {
  const size_t block_size = block_size_of(operand.scheme);
  return block_size == 0 ? 0 : ceil_div(k_of(operand), block_size);
}

constexpr Status check_operands(const QuantizedView& a, const QuantizedView& b, Pe pe) {
  Status status = check_view(a, pe);
  if (status == Status::ok) status = check_view(b, pe);
  if (status != Status::ok) return status;
  const auto is_matrix = [](const NonTailShape& shape) {
    return shape.outer == 1 && shape.inner == 1;
  };
  const bool fit = is_matrix(a.shape.nontail()) && is_matrix(b.shape.nontail()) &&
                   k_of(a) == k_of(b) && a.scheme.scaling == b.scheme.scaling &&
                   block_size_of(a.scheme) == block_size_of(b.scheme);
  return fit ? Status::ok : Status::bad_option;
}

/// Floats with a stride for each of the two axes: the operand's lines, and k.
struct Plane {
  float* data;
  size_t line_stride;
  size_t k_stride;
};

/// Block `j`'s scales go to `scales + j * scale_stride`, one for each line.
template <class Backend>
void decode_share(Backend backend, const QuantizedView& operand, Plane values, float* scales,
                  size_t scale_stride, Pe pe) {
  const Format format = operand.scheme.format;
  const MatrixShape shape = with_strides(operand.shape.matrix(), format);
  const bool nontail = operand.shape.is_nontail();
  const size_t row_stride = nontail ? values.k_stride : values.line_stride;
  const size_t stride = nontail ? values.line_stride : values.k_stride;
  const CodeTable& elements = table_of(format);
  const auto piece = [&](size_t row, size_t first, size_t count) {
    const uint8_t* codes =
        operand.codes + (row * shape.code_stride) + (elements.packed ? first / 2 : first);
    decode_span(backend, elements, codes, 1, count,
                values.data + (row * row_stride) + (first * stride), stride);
  };
  for_each_piece(shape.rows, shape.columns, 32, round_up(shape.columns, 32), pe, piece);

  const size_t lines = lines_of(operand);
  const Range mine = share(lines, pe);
  for (size_t k = k_of(operand); k % k_unit != 0; ++k) {
    for (size_t line = mine.begin; line < mine.end; ++line) {
      values.data[(line * values.line_stride) + (k * values.k_stride)] = 0;
    }
  }

  if (operand.scheme.scaling == Scaling::tensor) return;
  const ScaleMap map = scale_map(operand);
  const CodeTable& table = scale_table_of(operand.scheme.scaling);
  for_each_piece(map.blocks(), lines, 1, lines, pe, [&](size_t block, size_t first, size_t count) {
    runs_across_lines(map, first, block, count, [&](const ScaleRun& run, size_t done) {
      float* to = scales + (block * scale_stride) + first + done;
      decode_span(backend, table, operand.scales + run.offset, run.stride, run.length, to, 1);
    });
  });
}

/// A float for each PE's amax, then both operands, then their block scales.
constexpr size_t workspace_floats(const QuantizedView& a, const QuantizedView& b,
                                  unsigned pe_count) {
  return pe_count + ((lines_of(a) + lines_of(b)) * (round_up(k_of(a), k_unit) + blocks_of(a)));
}

template <class Backend, class D, class Sync>
Status multiply(const QuantizedView& a, const QuantizedView& b, const MatmulOptions& options,
                const AddendOf<D>* c, D* d, float* amax_d, float* workspace, Pe pe, Sync& sync) {
  static_assert(is_value_type<D> || is_fp8<D>,
                "mxkit: D must be Bf16, Fp16, float or Fp8 of an 8-bit format");
  static_assert(Multiplies<Backend, D>);
  if (!can_meet<Sync>(pe)) return Status::bad_pe;
  const size_t m = lines_of(a);
  const size_t n = lines_of(b);
  const Status status = check_operands(a, b, pe);
  if (status != Status::ok || m == 0 || n == 0) return status;
  if (options.result_stride != 0 && options.result_stride < n) return Status::bad_stride;
  if (d == nullptr || workspace == nullptr || (options.beta != 0 && c == nullptr)) {
    return Status::bad_option;
  }

  const size_t k = round_up(k_of(a), k_unit);
  float* const of_a = workspace + pe.count;
  float* const of_b = of_a + (m * k);
  float* const scales = of_b + (n * k);
  decode_share(Backend{}, a, {of_a, k, 1}, scales, m + n, pe);
  decode_share(Backend{}, b, {of_b, 1, n}, scales + m, m + n, pe);
  sync();

  uint32_t amax = 0;
  with_nearest_even([&] {
    const Decoded decoded{of_a, of_b, scales, m, n, k, block_size_of(a.scheme), blocks_of(a)};
    const Epilogue<D> epilogue{
        .sum_factor = (options.alpha * tensor_scale_of(a)) * tensor_scale_of(b),
        .c = options.beta != 0 ? c : nullptr,
        .c_factor = options.beta * options.scale_c,
        .bias = options.bias,
        .scale_d = options.scale_d,
        .d = d,
        .stride = greater(options.result_stride, n)};
    const auto piece = [&](size_t panel, size_t first, size_t count) {
      const Range columns{panel * panel_width, lesser((panel + 1) * panel_width, n)};
      amax = greater(
          amax, multiply_panel(Backend{}, decoded, epilogue, Range{first, first + count}, columns));
    };
    for_each_piece(ceil_div(n, panel_width), m, 1, m, pe, piece);
  });
  const float largest = combine_amax(amax, workspace, pe, sync);
  if (pe.index == 0 && amax_d != nullptr) *amax_d = largest;
  sync();
  return Status::ok;
}

}  // namespace mxkit::detail
MXKIT_DETAIL_IEEE_END
