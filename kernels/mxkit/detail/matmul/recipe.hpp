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
  bool a_may_have_tiles = true;
  bool b_may_have_tiles = true;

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
  const ScalingSpec& of_a = spec_of(a.scaling);
  const ScalingSpec& of_b = spec_of(b.scaling);
  // A tile is never narrower than a scale byte's shortest block.
  const bool tiles_decide =
      (of_a.has_tiles() || of_b.has_tiles()) && !of_a.has_scale_bytes() && !of_b.has_scale_bytes();
  const size_t k_block =
      k_block_of(QuantizedView{.scheme = scheme_of(a)}, QuantizedView{.scheme = scheme_of(b)});
  return {set_of(a.format), set_of(b.format), tiles_decide ? Linked::any_k_block : k_block,
          of_a.has_tiles(), of_b.has_tiles()};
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
  const CodeTable* b_table = nullptr;
  Method method = {};
  uint8_t* nibble_room = nullptr;  ///< For a back end's own use, if B has 4-bit codes.
};
inline constexpr size_t nibble_room_bytes = k_step * panel_width;

/// With only the formats and the scales' types.
MXKIT_DETAIL_INLINE constexpr MatmulRecipe recipe_of(const auto& a, const auto& b) {
  return {.a_format = scheme_of(a).format,
          .b_format = b.scheme.format,
          .a_scale_type = spec_of(scheme_of(a).scaling).scale_type,
          .b_scale_type = spec_of(b.scheme.scaling).scale_type};
}

/// A constant for each of a panel's columns. A vector that is splat instead is made before a loop,
/// and spilled around its assembly.
struct ConstantRow {
  float values[panel_width] = {};

  constexpr explicit ConstantRow(float value) {
    for (float& each : values) each = value;
  }
};
inline constexpr ConstantRow row_of_zeros(0);
inline constexpr ConstantRow row_of_ones(1);

/// B's scales for the columns and k-blocks of a chunk: scale bytes if B has those, and else floats,
/// side by side or one for all columns. Both strides count bytes.
struct ScaleGrid {
  const void* first = row_of_ones.values;
  size_t line_stride = sizeof(float);
  size_t k_block_stride = 0;

  [[nodiscard]] const uint8_t* at(size_t column, size_t k_block) const {
    return static_cast<const uint8_t*>(first) + (column * line_stride) + (k_block * k_block_stride);
  }
};

/// A panel of B over some whole k-blocks, or over a piece of one.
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
  const float* scales;    ///< Of the first row and k-block.
  size_t k_block_stride;  ///< Floats from one k-block's scales to the next one's.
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
