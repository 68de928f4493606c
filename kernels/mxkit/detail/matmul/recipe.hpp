/// What matmul's loop nest hands to a back end.
#pragma once

#include "mxkit/detail/matmul/plan.hpp"
#include "mxkit/options.hpp"

namespace mxkit::detail {

/// What is known of a call's operands at compile time. Only what they may need is linked.
struct Linked {
  static constexpr size_t any_k_block = SIZE_MAX;

  FormatSet a = every_format;  ///< Not read for plain A.
  FormatSet b = every_format;
  size_t k_block = any_k_block;

  [[nodiscard]] constexpr bool may_have(size_t length) const {
    return k_block == any_k_block || k_block == length;
  }
};

constexpr Scheme scheme_of(FixedScheme fixed) {
  return {fixed.scaling, fixed.format, spec_of(fixed.scaling).block};
}

constexpr bool has_scheme(const Scheme& scheme, FixedScheme fixed) {
  return scheme.scaling == fixed.scaling && scheme.format == fixed.format &&
         block_size_of(scheme) == block_size_of(scheme_of(fixed));
}

constexpr bool is_scheme(FixedScheme fixed) {
  return check_scheme(scheme_of(fixed), false, 0) == Status::ok;
}

constexpr Linked linked_for(FixedScheme a, FixedScheme b) {
  return {set_of(a.format), set_of(b.format),
          k_block_of(QuantizedView{.scheme = scheme_of(a)}, QuantizedView{.scheme = scheme_of(b)})};
}

/// `Linked` as a type, with the operands' kinds. The loops call it `P`.
template <AKind Kind, Linked L, bool BIsPacked>
struct LinkedOperands {
  static constexpr AKind a_kind = Kind;
  static constexpr FormatSet a = Kind == AKind::codes ? L.a : FormatSet{};
  static constexpr FormatSet b = L.b;
  static constexpr Linked linked = L;
  static constexpr bool b_is_packed = BIsPacked;
};

/// What does not change during one call.
struct MatmulRecipe {
  Format a_format;  ///< Out of range for plain A.
  Format b_format;
  ScaleType a_scale_type;
  ScaleType b_scale_type;
  const CodeTable* b_table;
  Method method = {};
};

/// Scale bytes for the columns and k-blocks of a chunk.
struct ScaleGrid {
  const uint8_t* first = nullptr;
  size_t line_stride = 0;
  size_t k_block_stride = 0;
};

/// A panel of B over some short k-blocks, or over a piece of any other.
struct Chunk {
  const uint8_t* codes = nullptr;
  size_t line_stride = 0;  ///< If not 0, the codes are a tail tensor's lines, not a panel's rows.
  size_t gap = 0;          ///< Bytes between one k-block's rows and the next one's.
  ScaleGrid scales = {};
  size_t columns = 0;
  size_t k_blocks = 1;
  size_t length = 0;     ///< Of each k-block: a multiple of `k_step`.
  bool resumes = false;  ///< The k-block so far is in `Sums::partial`.
  bool finishes = true;  ///< If not, the k-block is left there.
};

/// [rows, panel_width] each.
struct Sums {
  float* totals;
  float* partial;
};

/// Room for decoded weights. A direct plan has none.
struct Tile {
  float* data;
  size_t floats;
};

/// Rows of prepared A from an element on, and their sums.
struct Target {
  const Prepared* a;
  size_t element;
  const float* scales;  ///< Of the first row and k-block.
  size_t rows;
  Sums sums;
};

template <class D>
inline constexpr bool is_fp8 = false;
template <Format F>
inline constexpr bool is_fp8<Fp8<F>> = supports_per_tensor(F);

template <class D>
using AddendOf = std::conditional_t<is_fp8<D>, Bf16, D>;

template <class D>
struct Epilogue {
  float sum_factor;
  const AddendOf<D>* c;  ///< Null when beta is 0.
  float c_factor;
  const float* bias;
  float scale_d;
  D* d;
  size_t stride;
};

}  // namespace mxkit::detail
