/// Which back end a translation unit gets, and the functions that several operators need from one.
///
/// A back end is an empty tag type, and functions in its namespace that take the tag first. An
/// operator's loop.hpp checks the arguments, shares out the work, and lists what it needs from a
/// back end, which sees only spans that are not empty. Every tag derives from `Scalar`, so a back
/// end gets the scalar function wherever it has none of its own. The tag is in each kernel's
/// symbol, so files built for different back ends can share a program.
#pragma once

#include <concepts>

#include "mxkit/detail/scalar/spans.hpp"

// Each branch names the back end's tag and its file in an operator's folder, and includes its
// versions of the functions below.
#if defined(__AVX2__) && defined(__FMA__) && defined(__F16C__) && defined(__x86_64__) && \
    !defined(MXKIT_SCALAR)
#define MXKIT_DETAIL_BACKEND_TAG avx2::Avx2
#define MXKIT_DETAIL_BACKEND_FILE avx2.hpp
#include "mxkit/detail/avx2/batches.hpp"
#elif !defined(__riscv_vector) || defined(MXKIT_SCALAR)
#define MXKIT_DETAIL_BACKEND_TAG scalar::Scalar
#define MXKIT_DETAIL_BACKEND_FILE scalar.hpp
#elif __riscv_v_elen_fp >= 32
#define MXKIT_DETAIL_BACKEND_TAG rvv::Rvv
#define MXKIT_DETAIL_BACKEND_FILE rvv.hpp
#include "mxkit/detail/rvv/amax.hpp"
#include "mxkit/detail/rvv/decode.hpp"
#else
#define MXKIT_DETAIL_BACKEND_TAG rvv::Zve32x
#define MXKIT_DETAIL_BACKEND_FILE zve32x.hpp
#include "mxkit/detail/rvv/amax.hpp"
#include "mxkit/detail/rvv/decode.hpp"
#endif

namespace mxkit::detail {

using Backend = MXKIT_DETAIL_BACKEND_TAG;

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

template <class B>
concept DecodesFloats = requires(B backend, const CodeTable& table, const uint8_t* codes,
                                 size_t code_stride, size_t count, float* to, size_t stride) {
  // to[i * stride] = the value of codes[i * code_stride].
  decode_span(backend, table, codes, code_stride, count, to, stride);
  // to[i] = the last argument.
  fill_floats(backend, to, count, 0.0F);
  // to[i] *= the last argument.
  multiply_span(backend, to, count, 2.0F);
};

}  // namespace mxkit::detail
