/// The table of scalings. Other code asks a row for a property, and never for which row it is.
#pragma once

#include "mxkit/detail/code_tables.hpp"
#include "mxkit/quantized_view.hpp"

namespace mxkit::detail {

/// How a block's scale is stored.
enum class ScaleType : uint8_t { none, e8m0, e4m3, floats };

/// The loops serve blocks of `short_block` elements, and multiples of `block_unit`.
inline constexpr size_t short_block = 16;
inline constexpr size_t block_unit = 32;

constexpr bool is_scale_byte(ScaleType type) {
  return type == ScaleType::e8m0 || type == ScaleType::e4m3;
}

struct ScalingSpec {
  char name[16] = "";
  FormatSet formats = {};
  ScaleType scale_type = ScaleType::none;
  uint16_t block = 0;  ///< Elements along a line that share a scale byte.
  /// If not 0, the caller chooses the block size: any multiple of `block` up to this.
  uint16_t longest_block = 0;
  EnumSet<ScaleLayout> layouts = {};
  ScaleLayout default_layout = ScaleLayout::dense;
  bool may_be_nontail = false;
  bool has_amax = false;  ///< Whether a view may give its tensor scale as an amax, as NVFP4 does.

  [[nodiscard]] constexpr bool has_scale_bytes() const { return is_scale_byte(scale_type); }
  /// Each tile has a float scale, and the scheme gives the tile's shape.
  [[nodiscard]] constexpr bool has_tiles() const { return scale_type == ScaleType::floats; }
  [[nodiscard]] constexpr bool has_chosen_block() const { return longest_block != 0; }
  /// A scaling with a fixed block size does not read the caller's.
  [[nodiscard]] constexpr bool takes_block(size_t size) const {
    return !has_chosen_block() || (size != 0 && size <= longest_block && size % block == 0);
  }
};

/// In the order of `Scaling`.
inline constexpr ScalingSpec scaling_specs[] = {
    {.name = "tensor",
     .formats = set_of(Format::e4m3, Format::e5m2, Format::e4m3fnuz, Format::e5m2fnuz),
     .may_be_nontail = true},
    {.name = "mx",
     .formats = every_format,
     .scale_type = ScaleType::e8m0,
     .block = 32,
     .longest_block = 1024,
     .layouts = set_of(ScaleLayout::compact, ScaleLayout::interleaved, ScaleLayout::dense,
                       ScaleLayout::swizzled),
     .default_layout = ScaleLayout::compact,
     .may_be_nontail = true},
    {.name = "nvfp4",
     .formats = set_of(Format::e2m1),
     .scale_type = ScaleType::e4m3,
     .block = 16,
     .layouts = set_of(ScaleLayout::dense, ScaleLayout::swizzled, ScaleLayout::padded),
     .default_layout = ScaleLayout::padded,
     .has_amax = true},
    {.name = "tiled",
     .formats =
         set_of(Format::e4m3, Format::e5m2, Format::e4m3fnuz, Format::e5m2fnuz, Format::int8),
     .scale_type = ScaleType::floats,
     .layouts = set_of(ScaleLayout::dense)},
};
inline constexpr size_t scaling_count = std::extent_v<decltype(scaling_specs)>;
inline constexpr ScalingSpec unknown_scaling;

/// An unknown scaling takes no format.
constexpr const ScalingSpec& spec_of(Scaling scaling) {
  const auto index = static_cast<size_t>(scaling);
  return index < scaling_count ? scaling_specs[index] : unknown_scaling;
}

template <class Test>
constexpr bool every_scaling(Test test) {
  for (const ScalingSpec& row : scaling_specs) {
    if (!test(row)) return false;
  }
  return true;
}

static_assert(every_scaling([](const ScalingSpec& row) {
                const bool is_short = row.block == short_block && !row.has_chosen_block();
                return row.has_scale_bytes() == (row.block != 0) && row.block <= 1024 &&
                       row.longest_block <= 1024 && (is_short || row.block % block_unit == 0);
              }),
              "the loops serve a fixed block of 16, or multiples of 32 up to 1024");
static_assert(every_scaling([](const ScalingSpec& row) {
                return row.scale_type != ScaleType::none || !row.formats.any(is_small_integer);
              }),
              "matmul sums 4-bit and int8 codes as integers, which needs block scales");
static_assert(every_scaling([](const ScalingSpec& row) {
                return !row.has_amax || (row.scale_type == ScaleType::e4m3 &&
                                         row.formats.bits == set_of(Format::e2m1).bits);
              }),
              "nvfp4/tensor_scale.hpp divides an amax by the range of e2m1 under e4m3 scales");

/// The value of each scale byte. Only the tables that scalings of `Formats` have are linked.
template <FormatSet Formats = every_format>
constexpr const CodeTable& scale_table_of(ScaleType type) {
  constexpr bool lacks_e4m3 = every_scaling([](const ScalingSpec& row) {
    return row.scale_type != ScaleType::e4m3 || (row.formats.bits & Formats.bits) == 0;
  });
  return lacks_e4m3 || type == ScaleType::e8m0 ? e8m0_table : code_table<Format::e4m3>;
}

constexpr ScaleLayout layout_of(const Scheme& scheme) {
  return scheme.scale_layout.value_or(spec_of(scheme.scaling).default_layout);
}

/// 0 without scale bytes.
constexpr size_t block_size_of(const Scheme& scheme) {
  const ScalingSpec& spec = spec_of(scheme.scaling);
  return spec.has_chosen_block() ? scheme.block_size : spec.block;
}

}  // namespace mxkit::detail
