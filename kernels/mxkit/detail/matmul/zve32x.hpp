/// Zve32x back end: matrix multiplies of 4-bit and int8 codes sum in vectors, and are scaled in
/// scalar code. Other formats are left to the scalar back end.
///
/// fp32 holds each sum of up to 1024 products of at most 2^14 exactly, so their order does not
/// matter. A longer k-block, which only tiles have, may round, and is left to it too.
#pragma once

#include "mxkit/detail/matmul/rvv/integers.hpp"
#include "mxkit/detail/matmul/scalar.hpp"

MXKIT_DETAIL_IEEE_BEGIN
namespace mxkit::detail::rvv {

template <class P>
inline constexpr bool may_sum_integers = P::a.any(is_small_integer) && P::b.any(is_small_integer);

template <class P>
constexpr Method method_of(Rvv, P, const MatmulRecipe& recipe, const Sizes& sizes, bool) {
  if (!vectorizes_matmul(recipe.a_format, recipe.b_format) || sizes.k_block > 1024) return {};
  return {.arithmetic = Arithmetic::integers,
          .unit = step_of_format(recipe.a_format) * step_of_format(recipe.b_format)};
}

template <class P>
void prepare_codes(Rvv, P, const MatmulRecipe& recipe, const StoredCodes& from, Range lines,
                   Range ks, const Prepared& a, size_t at) {
  if (may_sum_integers<P> && recipe.method.arithmetic == Arithmetic::integers)
    return prepare_padded_integers(from, recipe.a_format, lines, ks, a, at);
  prepare_codes(scalar::Scalar{}, P{}, recipe, from, lines, ks, a, at);
}

/// Sums the chunk's length of products for each of its columns. A step of 4-bit weights fits 16
/// bits; of int8 weights, only one product does.
template <class Decoder, int W>
MXKIT_DETAIL_LOOP void sum_k_block(const MatmulRecipe& recipe, const Chunk& chunk,
                                   const std::int8_t* a, const uint8_t* codes, std::int32_t* sums) {
  const std::int8_t* const end = a + chunk.length;
  for_each_slice<W>(chunk.columns, [&](size_t first, size_t vl) {
    Decoder::template with<W>(recipe, vl, [&](auto read) {
      PackedRows rows{codes + first, 0};
      auto sum = Vec<std::int32_t, W + 1>::splat(0, vl);
      for (const std::int8_t* of_a = a; of_a != end; of_a += k_step) {
        if constexpr (std::is_same_v<Decoder, NibbleIntegers>) {
          auto of_step = I16<W>::splat(0, vl);
          MXKIT_DETAIL_CALL read(rows, [&](size_t k, auto... of_b) {
            ((of_step = mul_add_signed(of_step, of_a[k++], of_b, vl)), ...);
          });
          sum = __riscv_vwadd_wv(sum, of_step, vl);
        } else {
          MXKIT_DETAIL_CALL read(rows, [&](size_t k, auto... of_b) {
            ((sum = __riscv_vwadd_wv(sum, __riscv_vwmul(of_b, of_a[k++], vl), vl)), ...);
          });
        }
      }
      store(sums + first, sum, vl);
    });
  });
}

template <class P>
void add_chunk(Rvv, P, const MatmulRecipe& recipe, const Chunk& chunk, const Target& target,
               const Tile& tile) {
  if (!may_sum_integers<P> || recipe.method.arithmetic != Arithmetic::integers)
    return add_chunk(scalar::Scalar{}, P{}, recipe, chunk, target, tile);
  const auto sum = with_width([&]<int W>() {
    return is_nibble(recipe.b_format) ? sum_k_block<NibbleIntegers, W>
                                      : sum_k_block<ByteIntegers, W>;
  });
  std::int32_t sums[panel_width];
  scalar::add_k_blocks(recipe, chunk, target, [&](size_t element, const uint8_t* codes) {
    sum(recipe, chunk, target.a->integers + element, codes, sums);
    return [&, unit = recipe.method.unit](float so_far, size_t column) {
      return so_far + (static_cast<float>(sums[column]) * unit);
    };
  });
}

}  // namespace mxkit::detail::rvv
MXKIT_DETAIL_IEEE_END
