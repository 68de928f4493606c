/// Compile-time questions about what the kernels can do. An enumerator out of range is never
/// supported.
#pragma once

#include "mxkit/detail/backend.hpp"
#include "mxkit/detail/rules.hpp"
#include "mxkit/detail/scalings.hpp"

namespace mxkit {

/// Whether this translation unit gets the RVV kernels.
constexpr bool uses_rvv = detail::Backend::is_rvv;

/// Whether those have vector floats. Zve32x has none, and then only these use vectors:
/// - the MX quantisers, except for rare blocks, the multiplication by which a rule divides an amax,
///   and a `Convert` of your own;
/// - the sums of the matrix multiplies that `vectorizes_matmul` names, whose scaling is scalar;
/// - the dequantisers, except for rare blocks, and preparing the factors of NVFP4 and of tiles;
/// - `pack`, `unpack` and `nvfp4_amax`.
constexpr bool uses_rvv_floats = detail::Backend::has_vector_floats;

/// Whether it gets the AVX2 kernels, which need x86-64-v3. Only these use vectors there:
/// - the tail MX quantisers, except with a `Convert` of your own, and `to_tiled`;
/// - the matrix multiplies that `vectorizes_matmul` names, if either operand has blocks of 16 or
/// 32;
/// - the dequantisers, and `pack` of a tail tensor or of GGUF blocks.
constexpr bool uses_avx2 = detail::Backend::is_avx2;

/// Whether `matmul` sums codes of these formats in vectors. Without vector floats, each must
/// have 4 bits or be int8. With AVX2, B must also have 4 bits.
constexpr bool vectorizes_matmul(Format a, Format b) {
  using namespace detail;
  if (!is_known(a) || !is_known(b)) return false;
  if (uses_avx2) return is_small_integer(a) && is_nibble(b);
  return uses_rvv_floats || (uses_rvv && is_small_integer(a) && is_small_integer(b));
}

constexpr int format_bits(Format format) { return detail::spec_of(format).bits; }

/// Whether the MX quantisers have this format under this rule and rounding.
constexpr bool supports_mx(Format format, Rule rule, Round round = Round::rint) {
  const bool directed = round == Round::away || round == Round::floor;
  return detail::spec_of(rule).formats.has(format) &&
         (round == Round::rint || (directed && detail::is_nibble(format)));
}

/// Whether the NVFP4 quantiser has this rounding.
constexpr bool supports_nvfp4(Round round) {
  return round == Round::rint || round == Round::stochastic;
}

/// Whether the format can be scaled per tensor, in `matmul` and `fp8_cast`.
constexpr bool supports_per_tensor(Format format) {
  return detail::spec_of(Scaling::tensor).formats.has(format);
}

/// Whether the kernels read and write values of this type.
template <class T>
inline constexpr bool supports_value = detail::is_value_type<T>;

}  // namespace mxkit
