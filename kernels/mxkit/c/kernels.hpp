/// What a kernel of the C interface is: one instantiation, and what its arguments must be.
#pragma once

#include "mxkit/detail/formats.hpp"
#include "mxkit/mxkit.h"
#include "mxkit/operands.hpp"
#include "mxkit/options.hpp"

/// A file that is compiled with `-DMXKIT_PART=name` defines only that part of its list.
#ifndef MXKIT_PART
#define MXKIT_PART all
#endif
#define MXKIT_DETAIL_PASTED(list, part) MXKIT_DETAIL_##list##_##part
#define MXKIT_DETAIL_PART(list, part) MXKIT_DETAIL_PASTED(list, part)

namespace mxkit::detail::c {

using bf16 = Bf16;
using fp16 = Fp16;
using fp32 = float;

template <class T>
inline constexpr mxkit_type type_of = std::is_same_v<T, Bf16>   ? MXKIT_BF16
                                      : std::is_same_v<T, Fp16> ? MXKIT_FP16
                                                                : MXKIT_FP32;

/// The PE, which is its own `sync`. `can_sync` is false if there are several without a barrier.
struct Caller {
  Pe pe;
  void (*sync)(void*) = nullptr;
  void* context = nullptr;

  [[nodiscard]] bool can_sync() const { return pe.count == 1 || sync != nullptr; }
  void operator()() const {
    if (sync != nullptr) sync(context);
  }
};

/// Activations in each form. The kernel takes the one that its layout was checked for.
struct Operand {
  QuantizedView codes;
  const void* values;
  MatrixShape shape;
};

/// All of a matrix multiply but its weights.
struct MatmulCall {
  Operand a;
  MatmulOptions options;
  const void* c;
  mxkit_type d_type;
  void* d;
  float* amax_d;
  float* workspace;
};

/// In place of a type of values, where A is codes.
inline constexpr mxkit_type of_codes = -1;

/// The operands that a matrix multiply's kernel takes.
struct Suits {
  mxkit_type a_type;
  bool b_is_packed;
};

}  // namespace mxkit::detail::c

struct mxkit_mx_kernel {
  mxkit_type type;
  mxkit::Format format;
  mxkit_storage storage;
  /// A tail tensor's rows are the shape's `length`.
  mxkit::Status (*quantize)(const void*, uint8_t*, uint8_t*, const mxkit::NonTailShape&,
                            const mxkit::MxOptions&, mxkit::Pe);
};

struct mxkit_mx_grouped_kernel {
  mxkit_type type;
  mxkit::Format format;
  mxkit_storage storage;
  mxkit::Status (*quantize)(const void*, uint8_t*, uint8_t*, const mxkit::NonTailShape&,
                            const mxkit::Groups&, const mxkit::MxOptions&, mxkit::Pe);
};

struct mxkit_mx_dual_kernel {
  mxkit_type type;
  mxkit::Format format;
  mxkit_storage storage;
  /// Without columnwise codes, it makes square tiles.
  mxkit::Status (*quantize)(const void*, const mxkit_mx_dual_outputs&, const mxkit::BatchShape&,
                            const mxkit::MxOptions&, mxkit::Pe);
};

struct mxkit_nvfp4_kernel {
  mxkit_type type;
  mxkit::Status (*measure)(const void*, const mxkit::MatrixShape&, float*, float*,
                           const mxkit::detail::c::Caller&);
  mxkit::Status (*quantize)(const void*, const float*, const mxkit::Nvfp4Outputs&,
                            const mxkit::MatrixShape&, const mxkit::Nvfp4Options&, mxkit::Pe);
};

struct mxkit_nvfp4_rotated_kernel {
  mxkit_type type;
  decltype(mxkit_nvfp4_kernel::measure) measure;
  mxkit::Status (*quantize)(const void*, const float*, const float*, const mxkit::Nvfp4Outputs&,
                            const mxkit::MatrixShape&, const mxkit::Nvfp4Options&, mxkit::Pe);
};

struct mxkit_fp8_kernel {
  mxkit_type type;
  mxkit::Format format;
  mxkit::Status (*cast)(const void*, uint8_t*, const mxkit::MatrixShape&, const mxkit::Fp8State&,
                        float*, const mxkit::detail::c::Caller&);
};

struct mxkit_tiled_kernel {
  mxkit_type type;
  mxkit::Format format;
  mxkit::Status (*quantize)(const void*, uint8_t*, void* scales, mxkit_type scale_type,
                            const mxkit::MatrixShape&, mxkit::TileShape, mxkit::Pe);
};

struct mxkit_dequantize_kernel {
  mxkit_type type;
  mxkit::Status (*dequantize)(const mxkit::QuantizedView&, void*, size_t, mxkit::Pe);
};

struct mxkit_matmul_kernel {
  mxkit::detail::c::Suits suits;
  mxkit::Status (*multiply)(const mxkit::detail::c::MatmulCall&, const mxkit_tensor& b,
                            const mxkit::detail::c::Caller&);
};

struct mxkit_grouped_kernel {
  mxkit::detail::c::Suits suits;
  mxkit::Status (*multiply)(const mxkit::detail::c::MatmulCall&, const mxkit_tensor* experts,
                            const mxkit::Groups&, const mxkit::detail::c::Caller&);
};
