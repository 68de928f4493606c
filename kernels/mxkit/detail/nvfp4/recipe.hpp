/// What the NVFP4 back ends need to know about one call.
#pragma once

#include "mxkit/detail/nvfp4/tensor_scale.hpp"
#include "mxkit/detail/scalings.hpp"
#include "mxkit/options.hpp"

namespace mxkit::detail {

inline constexpr size_t nvfp4_block = spec_of(Scaling::nvfp4).block;
inline constexpr int nvfp4_block_log2 = std::countr_zero(nvfp4_block);
inline constexpr size_t longest_nvfp4_span = 2048;
inline constexpr size_t widest_nvfp4_strip = 256;
inline constexpr size_t nvfp4_scale_codes = spec_of(Format::e4m3).largest_code + 1;

constexpr Scheme nvfp4_scheme(const Nvfp4Options& options) {
  return {Scaling::nvfp4, Format::e2m1, nvfp4_block, options.scale_layout};
}

template <class In, Round M>
struct Nvfp4Recipe {
  float amax_to_scale;
  uint64_t seed;
  bool tiles;
  float reciprocals[nvfp4_scale_codes];  ///< What elements are multiplied by, for each scale code.
};

/// Up to 16 rows of the input.
template <class In>
struct Band {
  const In* values;
  size_t stride;
  size_t rows;
  size_t columns;

  [[nodiscard]] Band slice(Range range) const {
    return {values + range.begin, stride, rows, lesser(range.end, columns) - range.begin};
  }
};

/// A place in one output, at an even element.
struct CodePlace {
  uint8_t* codes;  ///< Null if the output is not wanted.
  size_t stride;   ///< Bytes from one row to the next.
  // These say which random bytes the elements get.
  uint64_t element;
  size_t length;    ///< Of a row.
  uint32_t output;  ///< 0 for rowwise, 1 for columnwise.

  [[nodiscard]] CodePlace at(size_t row, size_t column) const {
    return {codes == nullptr ? nullptr : codes + (row * stride) + (column / 2), stride,
            element + (uint64_t{row} * length) + column, length, output};
  }
};

/// The constants of Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
inline constexpr int philox_rounds = 10;
inline constexpr size_t philox_bytes = 16;  ///< From each counter.
inline constexpr uint32_t philox_multipliers[2] = {0xD251'1F53, 0xCD9E'8D57};
inline constexpr uint32_t philox_key_steps[2] = {0x9E37'79B9, 0xBB67'AE85};

}  // namespace mxkit::detail
