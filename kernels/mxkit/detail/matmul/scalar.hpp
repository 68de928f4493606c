/// Scalar back end: matrix multiply. It always sums floats, and decodes each code where it is used.
#pragma once

#include "mxkit/detail/matmul/recipe.hpp"
#include "mxkit/detail/pack/scalar.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::scalar {

constexpr size_t direct_rows(Scalar, const MatmulRecipe&, const Sizes&) { return 8; }

template <class P>
constexpr Method method_of(Scalar, P, const MatmulRecipe&, const Sizes&, bool) {
  return {};
}

inline bool spans_panel(Scalar) { return false; }

inline bool reads_lines(Scalar, const StoredCodes&) { return false; }

template <class P>
void prepare_codes(Scalar, P, const MatmulRecipe& recipe, const StoredCodes& from, Range lines,
                   Range ks, const Prepared& a, size_t at) {
  const CodeTable& table = table_of<P::a>(recipe.a_format);
  for (size_t line = lines.begin; line < lines.end; ++line, at += a.pitch) {
    for (size_t k = ks.begin; k < ks.end; ++k)
      a.floats[at + k - ks.begin] = k < from.k ? table.values[code_at(from, line, k)] : -0.0F;
  }
}

template <class In>
void prepare_values(Scalar, const MatmulRecipe&, const In* values, size_t count, float* to) {
  for (size_t i = 0; i < count; ++i) to[i] = widen(values[i]);
}

template <class In>
void widen_span(Scalar, const In* values, size_t step, size_t count, float* to, size_t stride) {
  for (size_t i = 0; i < count; ++i) to[i * stride] = widen(values[i * step]);
}

inline bool are_fast_scales(Scalar, const MatmulRecipe&, const float*, size_t) { return false; }

inline float scale_at(const MatmulRecipe& recipe, const ScaleGrid& grid, size_t column,
                      size_t k_block) {
  const uint8_t* scale = grid.at(column, k_block);
  if (!is_scale_byte(recipe.b_scale_type)) return *reinterpret_cast<const float*>(scale);
  return scale_table_of(recipe.b_scale_type).values[*scale];
}

/// Adds `length` products down a column of a panel. Those of two codes are exact, so only plain A
/// needs the fused step, which may be a library call.
template <class P>
float add_products(float sum, const float* a, const CodeTable& table, const uint8_t* column,
                   size_t length) {
  for (size_t k = 0; k < length; ++k) {
    const unsigned code = table.nibbles ? (column[k / 2 * panel_width] >> (k % 2 * 4)) & 15U
                                        : column[k * panel_width];
    const float of_b = table.values[code];
    sum = P::a_kind == AKind::codes ? sum + (a[k] * of_b) : __builtin_fmaf(a[k], of_b, sum);
  }
  return sum;
}

/// For each row and k-block, `sums_of(element of A, the k-block's codes)` gives a `sum(so far,
/// column)`, whose results are scaled and added to the target's.
template <class SumsOf>
MXKIT_DETAIL_INLINE void add_k_blocks(const MatmulRecipe& recipe, const Chunk& chunk,
                                      const Target& target, SumsOf sums_of) {
  const size_t k_block_bytes =
      (chunk.length / (recipe.b_table->nibbles ? 2 : 1) * panel_width) + chunk.gap;
  for (size_t row = 0; row < target.rows; ++row) {
    for (size_t k_block = 0; k_block < chunk.k_blocks; ++k_block) {
      const auto sum_of =
          sums_of(target.element + (row * target.a->pitch) + (k_block * chunk.length),
                  chunk.codes + (k_block * k_block_bytes));
      const float a_scale =
          target.scales[(k_block * target.k_block_stride) + (row * target.a->row_stride)];
      for (size_t column = 0; column < chunk.columns; ++column) {
        const size_t at = (row * panel_width) + column;
        const float sum = sum_of(chunk.resumes ? target.sums.partial[at] : 0, column);
        if (chunk.finishes) {
          const float scale = a_scale * scale_at(recipe, chunk.scales, column, k_block);
          target.sums.totals[at] += unfused_product(sum, scale);
        } else {
          target.sums.partial[at] = sum;
        }
      }
    }
  }
}

template <class P>
void add_chunk(Scalar, P, const MatmulRecipe& recipe, const Chunk& chunk, const Target& target,
               const Tile&) {
  add_k_blocks(recipe, chunk, target, [&](size_t element, const uint8_t* codes) {
    return [&, codes, a = target.a->floats + element](float so_far, size_t column) {
      return add_products<P>(so_far, a, *recipe.b_table, codes + column, chunk.length);
    };
  });
}

template <class D>
uint32_t finish_sums(Scalar, const Epilogue<D>& epilogue, const float* sums, Range rows,
                     Range columns) {
  uint32_t amax = 0;
  for (size_t row = rows.begin; row < rows.end; ++row, sums += panel_width) {
    for (size_t column = columns.begin; column < columns.end; ++column) {
      const size_t at = (row * epilogue.stride) + column;
      float result = unfused_product(epilogue.sum_factor, sums[column - columns.begin]);
      if (epilogue.c != nullptr)
        result += unfused_product(epilogue.c_factor, widen(epilogue.c[at]));
      if (epilogue.bias != nullptr) result += epilogue.bias[column];
      amax = greater(amax, magnitude_of(result));
      store_value(epilogue.d + at, is_fp8<D> ? result * epilogue.scale_d : result);
    }
  }
  return amax;
}

}  // namespace mxkit::detail::scalar
MXKIT_DETAIL_IEEE_END
