/// D = alpha * A * B^T + beta * C + bias on FP8 or block-scaled operands, with cuBLASLt's
/// arguments.
///
/// The PEs decode both operands into the workspace once, meet, and then each sums whole elements
/// of D in rising k. The bytes therefore depend on neither the PE count nor VLEN.
#pragma once

#include <optional>

#include "mxkit/capabilities.hpp"
#include "mxkit/detail/amax.hpp"
#include "mxkit/detail/scalar/decode.hpp"
#include "mxkit/detail/scalar/matmul.hpp"
#include "mxkit/mx_layout.hpp"
#include "mxkit/nvfp4_layout.hpp"
#if MXKIT_DETAIL_RVV
#include "mxkit/detail/rvv/decode.hpp"
#include "mxkit/detail/rvv/matmul.hpp"
#endif

namespace mxkit {

enum class Scaling : std::uint8_t { tensor, mx, nvfp4 };

/// A is [m, k] and B is [n, k], as the quantisers write them.
struct MatmulOperand {
  const std::uint8_t* codes = nullptr;
  Format format = Format::e4m3;
  float tensor_scale = 1;  ///< For NVFP4, `nvfp4_operand_scale(amax)`.
  const std::uint8_t* block_scales = nullptr;
  std::optional<ScaleLayout> scale_layout = std::nullopt;  ///< By default, the quantiser's default.
  bool nontail = false;  ///< Stored [k, m] or [k, n]. Not for NVFP4.
  std::size_t code_stride = 0;
};

struct MatmulProblem {
  std::size_t m = 0;
  std::size_t n = 0;
  std::size_t k = 0;
  MatmulOperand a = {};
  MatmulOperand b = {};
  Scaling scaling = Scaling::tensor;
  std::size_t block_size = 32;  ///< For `Scaling::mx`.
  float alpha = 1;
  float beta = 0;
  float scale_c = 1;
  float scale_d = 1;              ///< Applies to an FP8 D only.
  const float* bias = nullptr;    ///< [n], or null.
  std::size_t result_stride = 0;  ///< Elements from one row of C or D to the next; 0 means n.
};

namespace detail {

constexpr size_t block_size_of(const MatmulProblem& problem) {
  if (problem.scaling == Scaling::tensor) return 0;
  return problem.scaling == Scaling::mx ? problem.block_size : nvfp4_block;
}

constexpr size_t blocks_of(const MatmulProblem& problem) {
  return block_size_of(problem) == 0 ? 0 : ceil_div(problem.k, block_size_of(problem));
}

constexpr ScaleLayout layout_of(const MatmulProblem& problem, const MatmulOperand& operand) {
  return operand.scale_layout.value_or(
      problem.scaling == Scaling::nvfp4 ? Nvfp4Options{}.scale_layout : MxOptions{}.scale_layout);
}

constexpr MatrixShape stored_shape(const MatmulOperand& operand, size_t lines, size_t k) {
  return {operand.nontail ? k : lines, operand.nontail ? lines : k, 0, operand.code_stride};
}

constexpr Status check_operand(const MatmulProblem& problem, const MatmulOperand& operand,
                               size_t lines, Pe pe) {
  const MatrixShape shape = stored_shape(operand, lines, problem.k);
  if (problem.scaling == Scaling::tensor) {
    return supports_per_tensor(operand.format) ? check_call(shape, operand.format, pe)
                                               : Status::bad_option;
  }
  if (operand.block_scales == nullptr && lines != 0 && problem.k != 0) return Status::bad_option;
  if (problem.scaling == Scaling::mx) {
    return check_mx(shape, operand.format, {problem.block_size, layout_of(problem, operand)}, pe);
  }
  if (operand.format != Format::e2m1 || operand.nontail) return Status::bad_option;
  return check_nvfp4(shape, layout_of(problem, operand), nullptr, pe);
}

/// Floats with a stride for each of the two axes: the operand's lines, and k.
struct Plane {
  float* data;
  size_t line_stride;
  size_t k_stride;
};

template <class Backend>
void decode_share(Backend backend, const MatmulProblem& problem, const MatmulOperand& operand,
                  size_t lines, Plane values, float* scales, Pe pe) {
  const MatrixShape shape = with_strides(stored_shape(operand, lines, problem.k), operand.format);
  const size_t row_stride = operand.nontail ? values.k_stride : values.line_stride;
  const size_t stride = operand.nontail ? values.line_stride : values.k_stride;
  for_each_piece(shape.rows, shape.columns, 32, round_up(shape.columns, 32), pe,
                 [&](size_t row, size_t first, size_t count) {
                   const uint8_t* codes = operand.codes + (row * shape.code_stride) +
                                          spec_of(operand.format).bytes(first);
                   decode_span(backend, table_of(operand.format), codes, 1, count,
                               values.data + (row * row_stride) + (first * stride), stride);
                 });

  const Range mine = share(lines, pe);
  for (size_t k = problem.k; k % k_unit != 0; ++k) {
    for (size_t line = mine.begin; line < mine.end; ++line) {
      values.data[(line * values.line_stride) + (k * values.k_stride)] = 0;
    }
  }

  const size_t blocks = blocks_of(problem);
  const ScaleMap map(layout_of(problem, operand), operand.nontail ? 1 : lines, blocks,
                     operand.nontail ? lines : 1);
  const CodeTable& table = problem.scaling == Scaling::mx ? e8m0_table : code_table<Format::e4m3>;
  for_each_piece(blocks, lines, 1, lines, pe, [&](size_t block, size_t first, size_t count) {
    runs_across_lines(map, first, block, count, [&](const ScaleRun& run, size_t done) {
      float* to = scales + (block * (problem.m + problem.n)) + first + done;
      decode_span(backend, table, operand.block_scales + run.offset, run.stride, run.length, to, 1);
    });
  });
}

}  // namespace detail

/// The `tensor_scale` of an NVFP4 operand, from the amax that its quantiser was given, or null.
inline float nvfp4_operand_scale(const float* amax) {
  float scale = 1;
  if (detail::has_tensor_scale(amax)) {
    detail::with_nearest_even([&] { scale = *amax * (1 / detail::nvfp4_range); });
  }
  return scale;
}

/// Floats to allocate for the workspace, which all PEs share.
constexpr std::size_t matmul_workspace_floats(const MatmulProblem& problem, unsigned pe_count = 1) {
  return pe_count + ((problem.m + problem.n) *
                     (detail::round_up(problem.k, detail::k_unit) + detail::blocks_of(problem)));
}

/// `D` is `Bf16`, `Fp16`, `float` or `Fp8<F>`. C has D's type, or `Bf16` under an FP8 D, and may be
/// D itself. With beta 0 it may be null and is never read. `amax_d` may be null. When the call
/// returns, on any PE, all of D and `*amax_d` are ready and the workspace is free.
template <class Backend = detail::Backend, class D, class Sync = NoSync>
[[nodiscard]] Status matmul(const MatmulProblem& problem, const detail::AddendOf<D>* c, D* d,
                            float* amax_d, float* workspace, Pe pe = {}, Sync sync = {}) {
  using namespace detail;
  static_assert(is_value_type<D> || is_fp8<D>,
                "mxkit: D must be Bf16, Fp16, float or Fp8 of an 8-bit format");
  if (!can_meet<Sync>(pe)) return Status::bad_pe;
  Status status = check_operand(problem, problem.a, problem.m, pe);
  if (status == Status::ok) status = check_operand(problem, problem.b, problem.n, pe);
  if (status != Status::ok || problem.m == 0 || problem.n == 0 || problem.k == 0) return status;
  if (problem.result_stride != 0 && problem.result_stride < problem.n) return Status::bad_stride;
  if (workspace == nullptr || (problem.beta != 0 && c == nullptr)) return Status::bad_option;

  float* const a = workspace + pe.count;
  const size_t k = round_up(problem.k, k_unit);
  float* const b = a + (problem.m * k);
  float* const scales = b + (problem.n * k);
  decode_share(Backend{}, problem, problem.a, problem.m, {a, k, 1}, scales, pe);
  decode_share(Backend{}, problem, problem.b, problem.n, {b, 1, problem.n}, scales + problem.m, pe);
  sync();

  uint32_t amax = 0;
  with_nearest_even([&] {
    const Decoded decoded{
        a, b, scales, problem.m, problem.n, k, block_size_of(problem), blocks_of(problem)};
    const Epilogue<D> epilogue{(problem.alpha * problem.a.tensor_scale) * problem.b.tensor_scale,
                               problem.beta != 0 ? c : nullptr,
                               problem.beta * problem.scale_c,
                               problem.bias,
                               problem.scale_d,
                               d,
                               greater(problem.result_stride, problem.n)};
    for_each_piece(ceil_div(problem.n, panel_width), problem.m, 1, problem.m, pe,
                   [&](size_t panel, size_t first, size_t count) {
                     const Range columns{panel * panel_width,
                                         lesser((panel + 1) * panel_width, problem.n)};
                     amax = greater(amax, multiply_panel(Backend{}, decoded, epilogue,
                                                         Range{first, first + count}, columns));
                   });
  });
  const float largest = combine_amax(amax, workspace, pe, sync);
  if (pe.index == 0 && amax_d != nullptr) *amax_d = largest;
  sync();
  return Status::ok;
}

}  // namespace mxkit
