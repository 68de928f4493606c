/// The vocabulary that every operator shares.
#pragma once

#include <cstddef>
#include <cstdint>

namespace mxkit {

/// Element formats. 6-bit codes take a byte each; 4-bit codes are packed two to a byte along the
/// last axis, low nibble first. `int8` is a two's complement byte that means code / 64.
enum class Format : std::uint8_t { e4m3, e5m2, e4m3fnuz, e5m2fnuz, e3m2, e2m3, e2m1, e1m2, int8 };

/// How an MX block's largest magnitude becomes its scale.
enum class Rule : std::uint8_t { ocp, cublas, dynamic_range, rceil, ceil, even };

/// Element rounding. `away` and `floor` are for 4-bit MX formats, `stochastic` for NVFP4.
enum class Round : std::uint8_t { rint, away, floor, stochastic };

/// Where scale bytes go. MX takes all but `padded`; NVFP4 takes `dense`, `swizzled` and `padded`.
enum class ScaleLayout : std::uint8_t { compact, interleaved, dense, swizzled, padded };

/// A kernel that returns anything but `ok` has written nothing, and every PE gets the same answer.
enum class Status : std::uint8_t {
  ok,
  bad_pe,
  bad_block_size,
  bad_stride,
  bad_layout,
  bad_option,
  bad_overlap,
  bad_scaling,
  bad_factor  ///< Only from the C interface.
};

/// A sentence about the status, for any value of it.
constexpr const char* describe(Status status) {
  switch (status) {
    case Status::ok: return "ok";
    case Status::bad_pe:
      return "the PE index must be below the PE count, and several PEs need a sync";
    case Status::bad_block_size:
      return "the block size must be a multiple of 32 up to 1024 for MX, and 16 for NVFP4; a "
             "matrix "
             "multiply needs tiles whose width is a multiple of 32, or the whole row";
    case Status::bad_stride: return "a stride is shorter than its row";
    case Status::bad_layout:
      return "this operator does not have that scale layout or packed layout";
    case Status::bad_option:
      return "an option is out of range, operands do not fit, or a needed pointer is null; or a "
             "size is too large to address, or a pointer is misaligned";
    case Status::bad_overlap: return "an output shares bytes with another buffer of the call";
    case Status::bad_scaling:
      return "name the tensor's scaling: only MX and NVFP4 have scale bytes, only tiled has tile "
             "scales, and only NVFP4 has an amax";
    case Status::bad_factor:
      return "alpha is 0, or there is a C and beta is 0; set it, or start from "
             "MXKIT_MATMUL_DEFAULTS";
  }
  return "unknown status";
}

/// Values are `Bf16`, `Fp16` or `float`. The structs hold bits, so no compiler support is needed.
struct Bf16 {
  std::uint16_t bits;
};
struct Fp16 {
  std::uint16_t bits;
};

/// One per-tensor FP8 value, as a result type of `matmul`.
template <Format F>
struct Fp8 {
  std::uint8_t bits;
};

/// The calling thread or hart (PE). All `count` make the same call, and each writes only its share.
struct Pe {
  unsigned index = 0;
  unsigned count = 1;
};

/// Operators whose PEs exchange results take a `sync` callable: a barrier across all PEs that also
/// orders memory. This one is the default, for a single PE.
struct NoSync {
  void operator()() const {}
};

/// Row-major [rows, columns]. A stride of 0 means that rows follow each other without a gap.
struct MatrixShape {
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t value_stride = 0;  ///< Elements from one row of values to the next.
  std::size_t code_stride = 0;   ///< Bytes from one row of codes to the next.
};

/// Row-major [outer, length, inner, columns] with blocks along `length`. The last axis stands
/// apart from `inner` because strides and 4-bit packing apply to it.
struct NonTailShape {
  std::size_t outer = 1;
  std::size_t length = 0;
  std::size_t inner = 1;
  std::size_t columns = 0;
  std::size_t value_stride = 0;
  std::size_t code_stride = 0;
};

/// Row-major [matrices, rows, columns], for quantising along both of the last two axes.
struct BatchShape {
  std::size_t matrices = 1;
  std::size_t rows = 0;
  std::size_t columns = 0;
  std::size_t value_stride = 0;
  std::size_t code_stride = 0;

  /// As a tensor whose blocks run along its rows, and as one whose blocks run down its columns.
  [[nodiscard]] constexpr MatrixShape rowwise() const {
    return {matrices * rows, columns, value_stride, code_stride};
  }
  [[nodiscard]] constexpr NonTailShape columnwise() const {
    return {matrices, rows, 1, columns, value_stride, code_stride};
  }
};

}  // namespace mxkit
