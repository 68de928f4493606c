/// What the NVFP4 back ends need to know about one call.
#pragma once

#include "mxkit/detail/code_tables.hpp"
#include "mxkit/detail/nvfp4_geometry.hpp"

namespace mxkit::detail {

inline constexpr size_t longest_nvfp4_span = 1024;
inline constexpr size_t nvfp4_scale_codes = spec_of(Format::e4m3).largest_code + 1;

struct Nvfp4Recipe {
  float amax_to_scale;
  float reciprocals[nvfp4_scale_codes];  ///< What elements are multiplied by, for each scale code.
};

/// Part of one output row, read from the input with any stride.
template <class In>
struct Span {
  const In* values;
  size_t stride;
  size_t count;
};

/// Where a span's random bytes start.
struct RandomStream {
  uint64_t seed;
  uint64_t first_element;
  uint32_t output;  ///< 0 for rowwise, 1 for columnwise.
};

/// The constants of Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
inline constexpr int philox_rounds = 10;
inline constexpr size_t philox_bytes = 16;  ///< From each counter.
inline constexpr uint32_t philox_multipliers[2] = {0xD251'1F53, 0xCD9E'8D57};
inline constexpr uint32_t philox_key_steps[2] = {0x9E37'79B9, 0xBB67'AE85};

}  // namespace mxkit::detail
