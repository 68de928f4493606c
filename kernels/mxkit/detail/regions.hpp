/// The bytes that a call reads and writes, and whether an output shares one with another buffer.
#pragma once

#include "mxkit/detail/view_geometry.hpp"

namespace mxkit::detail {

/// `rows` runs of `width` bytes, which start `stride` apart. A null pointer has no bytes.
struct Region {
  const void* first = nullptr;
  size_t rows = 0;
  size_t width = 0;
  size_t stride = 0;

  [[nodiscard]] bool has_bytes() const { return first != nullptr && rows != 0 && width != 0; }
  /// These two mean nothing unless it has bytes.
  [[nodiscard]] std::uintptr_t begin() const { return reinterpret_cast<std::uintptr_t>(first); }
  [[nodiscard]] std::uintptr_t end() const { return begin() + ((rows - 1) * stride) + width; }
};

template <size_t Count>
struct Regions {
  Region all[Count];
};
template <class... Each>
Regions(Each...) -> Regions<sizeof...(Each)>;

template <class T>
MXKIT_DETAIL_INLINE Region array_at(const T* first, size_t count = 1) {
  return {first, 1, count * sizeof(T), count * sizeof(T)};
}

template <class Shape>
MXKIT_DETAIL_INLINE Region values_at(const void* first, const Shape& shape, size_t value_bytes) {
  return {first, row_count(shape), shape.columns * value_bytes,
          greater(shape.value_stride, shape.columns) * value_bytes};
}

template <class Shape>
MXKIT_DETAIL_INLINE Region codes_at(const uint8_t* first, const Shape& shape, Format format) {
  const size_t width = spec_of(format).bytes(shape.columns);
  return {first, row_count(shape), width, greater(shape.code_stride, width)};
}

MXKIT_DETAIL_INLINE Region scales_at(const TileScales& scales, const TileGrid& grid) {
  return {scales.data(), grid.down, grid.across * scales.bytes_each(),
          grid.stride * scales.bytes_each()};
}

/// A checked view's scales. Padding that no kernel reads is left out, since a slice may end where
/// its larger tensor does.
MXKIT_DETAIL_INLINE Region scales_at(const QuantizedView& view) {
  const ScalingSpec& spec = spec_of(view.scheme.scaling);
  if (spec.has_tiles()) return scales_at(view.tile_scales, tile_grid(view));
  if (!spec.has_scale_bytes()) return {};
  const ScaleMap map = scale_map(view);
  if (map.is_swizzled()) {
    return {view.scales, map.padded_lines() / 128, 128 * round_up(map.blocks(), 4),
            128 * map.padded_blocks()};
  }
  if (!view.shape.is_nontail())
    return {view.scales, map.lines(), map.blocks(), map.padded_blocks()};
  const NonTailShape sizes = view.shape.nontail();
  const size_t lines = sizes.inner * sizes.columns;
  const size_t blocks =
      sizes.outer == 0 ? 0 : ((sizes.outer - 1) * map.padded_blocks()) + map.blocks();
  const size_t together = layout_of(view.scheme) == ScaleLayout::interleaved ? 2 : 1;
  return {view.scales, ceil_div(blocks, together), together * lines,
          together * greater(view.scale_stride, lines)};
}

/// An input that may be updated in place, by an output that has the very same bytes.
MXKIT_DETAIL_INLINE Region unless_in_place(Region input, const Region& output) {
  if (input.first == output.first && input.width == output.width) input.first = nullptr;
  return input;
}

/// Slices of one matrix may lie between each other's rows, and still share no byte.
[[gnu::noinline]] inline bool share_a_byte(const Region& a, const Region& b) {
  if (!a.has_bytes() || !b.has_bytes() || a.begin() >= b.end() || b.begin() >= a.end())
    return false;
  for (size_t row = 0; row < a.rows; ++row) {
    const std::uintptr_t start = a.begin() + (row * a.stride);
    const std::uintptr_t first = greater(start, b.begin());
    const std::uintptr_t end = lesser(start + a.width, b.end());
    if (first >= end) continue;
    const size_t within = (first - b.begin()) % b.stride;
    if (within < b.width || within + (end - first) > b.stride) return true;
  }
  return false;
}

template <size_t Outputs, class List>
[[gnu::noinline, gnu::cold]] Status check_every_byte(const List& list) {
  const auto regions = list();
  for (size_t output = 0; output < Outputs; ++output) {
    for (size_t other = output + 1; other < std::extent_v<decltype(regions.all)>; ++other) {
      if (share_a_byte(regions.all[output], regions.all[other])) return Status::bad_overlap;
    }
  }
  return Status::ok;
}

/// `list()` gives a call's `Regions`. The first `Outputs` of them are written, so each of those
/// must be apart from all others. Comparing their ends nearly always shows that, and stays in
/// registers.
template <size_t Outputs, class List>
MXKIT_DETAIL_INLINE Status check_apart(const List& list) {
  const auto regions = list();
#pragma GCC unroll 16
  for (size_t output = 0; output < Outputs; ++output) {
#pragma GCC unroll 16
    for (size_t other = output + 1; other < std::extent_v<decltype(regions.all)>; ++other) {
      const Region& a = regions.all[output];
      const Region& b = regions.all[other];
      if (a.begin() < b.end() && b.begin() < a.end() && b.first != nullptr && a.first != nullptr)
        return check_every_byte<Outputs>(list);
    }
  }
  return Status::ok;
}

}  // namespace mxkit::detail
