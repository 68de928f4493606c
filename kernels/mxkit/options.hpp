/// What the operators take besides their tensors.
#pragma once

#include "mxkit/types.hpp"

namespace mxkit {

/// What the elements of a block with an Inf or a NaN become.
enum class NanFill : std::uint8_t { nan, zero };

struct MxOptions {
  std::size_t block_size = 32;  ///< A multiple of 32 up to 1024.
  ScaleLayout scale_layout = ScaleLayout::compact;
  NanFill nan_fill = NanFill::nan;
  float amax_floor = 0;    ///< `Rule::cublas` raises a non-zero block maximum to this. Finite.
  float dst_type_max = 6;  ///< `Rule::dynamic_range` divides by this. From 6 to 12.
};

/// Selects the built-in element conversion. See docs/porting.md for writing another.
struct DefaultConvert {};

/// One scale for each 16 elements of a row, or for each 16 x 16 tile.
enum class Nvfp4Scaling : std::uint8_t { one_d, two_d };

struct Nvfp4Options {
  Nvfp4Scaling scaling = Nvfp4Scaling::one_d;
  ScaleLayout scale_layout = ScaleLayout::padded;
  std::uint64_t seed = 0;  ///< For `Round::stochastic`.
};

/// An output whose `codes` is null is left out. The columnwise one is [columns, rows].
struct Nvfp4Outputs {
  std::uint8_t* codes = nullptr;
  std::uint8_t* scales = nullptr;
  std::uint8_t* columnwise_codes = nullptr;
  std::uint8_t* columnwise_scales = nullptr;
  std::size_t columnwise_code_stride = 0;  ///< The rowwise stride is the shape's.
};

/// One tensor's delayed-scaling state before and after a step. A fresh state is scale 1 and a
/// history of zeros. The `next_` pointers may equal the others, to update in place.
struct Fp8State {
  const float* scale = nullptr;
  const float* history = nullptr;  ///< Magnitudes.
  float* next_scale = nullptr;     ///< The scale that this step's codes use.
  float* next_history = nullptr;
  std::size_t history_length = 1024;
};

/// How `matmul` turns its sums into D.
struct MatmulOptions {
  float alpha = 1;
  float beta = 0;
  float scale_c = 1;
  float scale_d = 1;              ///< Applies to an FP8 D only.
  const float* bias = nullptr;    ///< [n], or null.
  std::size_t result_stride = 0;  ///< Elements from one row of C or D to the next; 0 means n.
  /// The workspace's size, if it is larger than the call needs. 0 means that it is not.
  std::size_t workspace_floats = 0;
};

}  // namespace mxkit
