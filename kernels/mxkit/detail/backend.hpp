/// What a back end provides, and which one a translation unit gets.
///
/// A back end is an empty tag type, with these functions in its namespace. Operators check the
/// arguments, share out the work and walk the tensor; a back end sees only spans that are not
/// empty. The tag is part of each kernel's symbol, so files built for different back ends can share
/// a program. A tag that derives from another takes that one's functions for those that it lacks.
#pragma once

#include <concepts>

#include "mxkit/detail/partition.hpp"
#include "mxkit/quantized_view.hpp"

#if defined(__riscv_vector) && !defined(MXKIT_SCALAR)
#if !defined(__riscv_v_intrinsic) || __riscv_v_intrinsic < 12000
#error "mxkit: needs the RVV 1.0 intrinsics of clang 19 or GCC 14; or define MXKIT_SCALAR"
#endif
#define MXKIT_DETAIL_RVV 1
#else
#define MXKIT_DETAIL_RVV 0
#endif

#if MXKIT_DETAIL_RVV && __riscv_v_elen_fp >= 32
#define MXKIT_DETAIL_RVV_FLOATS 1
#else
#define MXKIT_DETAIL_RVV_FLOATS 0
#endif

namespace mxkit::detail {

namespace scalar {
struct Scalar {};
}  // namespace scalar
namespace rvv {
#if MXKIT_DETAIL_RVV_FLOATS
struct Rvv {};
#else
struct IntegerRvv : scalar::Scalar {};
using Rvv = IntegerRvv;
#endif
}  // namespace rvv

#if MXKIT_DETAIL_RVV
using Backend = rvv::Rvv;
#else
using Backend = scalar::Scalar;
#endif

/// Spare items at the end of a buffer of per-group values: a vector load may run into them.
inline constexpr unsigned spread_slack = 32;

template <class Byte>
struct ByteRows {
  Byte* first;
  size_t stride;
  size_t length;
};

struct CodeTable;
struct Chunk;
struct Method;
struct Prepared;
struct ProductRecipe;
struct Sizes;
struct StoredCodes;
struct Target;
struct Tile;
struct AnyPairing;
template <Scaling S>
struct DecodeRecipe;
struct CodePlace;
struct SpanRoom;
template <class In, Round M>
struct Nvfp4Recipe;
template <class D>
struct Epilogue;
template <class Value, class Code>
struct Rows;
template <class In>
struct Band;

template <class B>
concept MovesBytes =
    requires(B backend, uint8_t* to, const uint8_t* from, size_t stride, size_t count,
             ByteRows<uint8_t> target, ByteRows<const uint8_t> source) {
      // to[i * a stride] = from[i * another]. Where they overlap, `to` is the lower.
      copy_bytes(backend, to, stride, from, stride, count);
      // `count` rows of bytes, each followed by zeros up to the length of the target's.
      copy_rows(backend, target, source, count);
      // to[i * stride] = 0.
      zero_bytes(backend, to, stride, count);
    };

template <class B, class In>
concept FindsAmax = requires(B backend, const In* values, size_t count, std::true_type skip_nan) {
  // The fp32 bits of the largest magnitude. With `std::false_type`, a NaN is the largest.
  { span_amax(backend, values, count, skip_nan) } -> std::same_as<uint32_t>;
};

template <class B, class Recipe>
concept QuantizesMx =
    MovesBytes<B> && requires(B backend, const Recipe& recipe, const typename Recipe::Input* values,
                              const Rows<const typename Recipe::Input, uint8_t>& rows,
                              uint8_t* codes, uint8_t* scales, size_t count, SpanRoom& room) {
      // Blocks along up to `longest_span` values, and a scale byte for each. The last may be short.
      // The codes may start where the values do.
      quantize_span(backend, recipe, values, codes, count, scales, room);
      // One block down each of up to `widest_strip` columns, and a scale byte for each.
      quantize_strip(backend, recipe, rows, count, scales);
    };

template <class B, class In, Round M>
concept QuantizesNvfp4 =
    MovesBytes<B> &&
    requires(B backend, Nvfp4Recipe<In, M>& recipe, float decode_scale, const In* values,
             size_t count, const Band<In>& band, const CodePlace& place, uint8_t* scales) {
      // Fills the recipe's `reciprocals`.
      nvfp4_reciprocals(backend, decode_scale, recipe);
      // Blocks along up to `longest_nvfp4_span` values, and a scale byte for each. The codes may
      // start where the values do.
      nvfp4_span(backend, recipe, values, count, place, scales);
      // A block down each of up to `widest_nvfp4_strip` columns, or tiles, and a scale byte for
      // each column. The places are rowwise, which only tiles may want, and columnwise.
      nvfp4_band(backend, recipe, band, place, place, scales);
    };

template <class B, class In, Format F>
concept CastsFp8 = MovesBytes<B> && FindsAmax<B, In> &&
                   requires(B backend, const In* values, size_t count, float scale, Fp8<F>* codes) {
                     // codes[i] = cast(values[i] / scale), as by a true division. It returns what
                     // `span_amax` would with `std::false_type`.
                     { cast_span(backend, values, count, scale, codes) } -> std::same_as<uint32_t>;
                   };

template <class B>
concept Decodes = requires(B backend, const CodeTable& table, const uint8_t* codes,
                           size_t code_stride, size_t count, float* to, size_t stride) {
  // to[i * stride] = the value of codes[i * code_stride].
  decode_span(backend, table, codes, code_stride, count, to, stride);
};

template <class B, class Out>
concept Dequantizes =
    Decodes<B> &&
    requires(B backend, const CodeTable& table, const uint8_t* codes, size_t count, float* factors,
             float factor, std::integral_constant<int, 4> group_log2, Out* values,
             const DecodeRecipe<Scaling::mx>& recipe, const MatrixShape& shape,
             void (*slowly)(const uint8_t*, size_t, const uint8_t*, Out*),
             void (*walk)(decltype(slowly))) {
      // factors[i] *= factor.
      multiply_span(backend, factors, count, factor);
      // values[i] = the value of code i times factors[i >> group_log2], which is 0, 4 or 5.
      dequantize_span(backend, group_log2, table, codes, count, factors, values);
      // Calls `walk(decode)`, for a `decode(codes, count, a scale byte a group, values)` that does
      // what `slowly` does. It may simply be `slowly`.
      with_span_decoder(backend, recipe, values, shape, slowly, walk);
    };

template <class B>
concept Packs =
    requires(B backend, const StoredCodes& from, size_t column, Range ks, uint8_t* rows) {
      // The rows of codes of the panel from `column` on, for whole bytes of k. What lies outside
      // the matrix is zero.
      pack_codes(backend, from, column, ks, rows);
    };

template <class B, class D, class P = AnyPairing>
concept Multiplies =
    Packs<B> && Decodes<B> &&
    requires(B backend, P pairings, const ProductRecipe& recipe, const Sizes& sizes, bool direct,
             const StoredCodes& codes, const Bf16* values, const Prepared& a, size_t at,
             size_t count, Range range, const Chunk& chunk, const Target& target, const Tile& tile,
             float* floats, const Epilogue<D>& epilogue) {
      // Up to so many rows, the product is direct.
      { direct_rows(backend, recipe, sizes) } -> std::same_as<size_t>;
      { method_of(backend, pairings, recipe, sizes, direct) } -> std::same_as<Method>;
      // Whether `add_chunk` takes these codes as lines.
      { reads_lines(backend, codes) } -> std::same_as<bool>;
      // floats[i] = 0, and floats[i] *= 2; likewise for any other float.
      fill_floats(backend, floats, count, 0.0F);
      multiply_span(backend, floats, count, 2.0F);
      // Prepares some lines of A over some k, from element `at` on, with -0 beyond a line's end.
      prepare_codes(backend, pairings, recipe, codes, range, range, a, at);
      // floats[i] = values[i] * the method's factor.
      prepare_values(backend, recipe, values, count, floats);
      // Adds the chunk's products to the sums.
      add_chunk(backend, pairings, recipe, chunk, target, tile);
      // Writes those rows and columns of D from their sums, and returns the bits of their amax.
      { finish_sums(backend, epilogue, floats, range, range) } -> std::same_as<uint32_t>;
    };

/// All of the above, for the value type of one MX recipe. Each operator asks only for its own part.
template <class B, class Recipe, class Value = typename Recipe::Input>
concept CompleteBackend =
    QuantizesMx<B, Recipe> && QuantizesNvfp4<B, Value, Round::rint> &&
    QuantizesNvfp4<B, Value, Round::stochastic> && CastsFp8<B, Value, Format::e4m3> &&
    Dequantizes<B, Value> && Multiplies<B, Value>;

}  // namespace mxkit::detail
