/// Unpacking: a PE's share of the rows. A row is a column of its panel, so its bytes are a panel's
/// width apart.
#pragma once

#include "mxkit/detail/pack/loop.hpp"

namespace mxkit::detail {

/// The weights' rows that the result has: those in a list, or else the first `count`.
struct WantedRows {
  bool is_listed = false;
  const uint32_t* numbers = nullptr;
  size_t count = 0;

  constexpr size_t operator[](size_t index) const { return is_listed ? numbers[index] : index; }
};

/// The result's scales, which have no gaps.
struct UnpackedScales {
  size_t rows;
  size_t row_bytes;

  [[nodiscard]] constexpr size_t bytes() const { return rows * row_bytes; }
};

constexpr UnpackedScales unpacked_scales(const PackedView& from, const WantedRows& rows) {
  if (spec_of(from.scheme.scaling).has_tiles()) {
    const TileGrid grid(from.scheme.tile, from.n, from.k);
    return {rows.is_listed ? rows.count : grid.down, grid.across * from.tile_scales.bytes_each()};
  }
  const size_t block = block_size_of(from.scheme);
  return {rows.count, block == 0 ? 0 : blocks_in(from.k, block)};
}

inline Status check_wanted(const PackedView& from, const WantedRows& rows, Pe pe) {
  const Status status = check_operand(from, pe);
  if (status != Status::ok || !rows.is_listed) return status;
  if (rows.count != 0 && rows.numbers == nullptr) return Status::bad_option;
  for (size_t index = 0; index < rows.count; ++index) {
    if (rows.numbers[index] >= from.n) return Status::bad_option;
  }
  return status;
}

inline Status check_outputs_apart(const Region& codes, const Region& scales, const PackedView& from,
                                  const WantedRows& rows) {
  return check_apart<2>([&]() MXKIT_DETAIL_INLINED {
    return Regions{codes, scales, elements_at(from), scales_at(from),
                   array_at(rows.numbers, rows.count)};
  });
}

/// Bytes of a row that are moved at once. That much of a panel is 16 KiB, so it stays in the cache
/// for the panel's other rows.
inline constexpr size_t unpack_span = 512;

/// Calls `visit(index, column, first, count)` on the PE's share of the result's rows, in pieces of
/// up to `most` whole units. `first` and `count` are bytes of the packed row, which has `length` of
/// them and starts at `column`.
template <class Visit>
void for_each_row_piece(const PackedView& from, const WantedRows& rows, size_t length, size_t unit,
                        size_t most, Pe pe, Visit visit) {
  const size_t panel_bytes = PanelMap(from.scheme, from.k).bytes(panel_width);
  const auto piece = [&](size_t band, size_t first, size_t count) {
    const size_t end = lesser((band + 1) * panel_width, rows.count);
    for (size_t index = band * panel_width; index < end; ++index) {
      const size_t row = rows[index];
      visit(index, from.bytes + (row / panel_width * panel_bytes) + (row % panel_width), first,
            count);
    }
  };
  for_each_piece(ceil_div(rows.count, panel_width), length, unit, most * unit, pe, piece);
}

/// For a scaling without scale bytes, whose packed row is the row of codes.
template <class Backend>
void unpack_codes(const PackedView& from, const WantedRows& rows, ByteRows<uint8_t> codes, Pe pe) {
  const auto piece = [&](size_t index, const uint8_t* column, size_t first, size_t count) {
    copy_bytes(Backend{}, codes.first + (index * codes.stride) + first, 1,
               column + (first * panel_width), panel_width, count);
  };
  for_each_row_piece(from, rows, codes.length, block_unit, unpack_span / block_unit, pe, piece);
}

/// The packed row is gathered in whole vectors, and then its scales and codes are parted.
template <class Backend>
void unpack_blocks(const PackedView& from, const WantedRows& rows, ByteRows<uint8_t> codes,
                   uint8_t* scales, Pe pe) {
  const size_t block_size = block_size_of(from.scheme);
  const size_t blocks = blocks_in(from.k, block_size);
  const size_t each = spec_of(from.scheme.format).bytes(block_size);
  const size_t unit = 1 + each;
  const auto piece = [&](size_t index, const uint8_t* column, size_t first, size_t count) {
    uint8_t row[greater(unpack_span, 1 + 1024)];
    copy_bytes(Backend{}, row, 1, column + (first * panel_width), panel_width, count);
    const size_t block = first / unit;
    copy_lanes(Backend{}, scales + (index * blocks) + block, 1, row, unit, ceil_div(count, unit));
    uint8_t* const to = codes.first + (index * codes.stride) + (block * each);
    const size_t whole = count / unit;
    copy_rows(Backend{}, {to, each, each}, {row + 1, unit, each}, whole);
    if (const size_t rest = count % unit; rest != 0)
      copy_bytes(Backend{}, to + (whole * each), 1, row + (whole * unit) + 1, 1, rest - 1);
  };
  for_each_row_piece(from, rows, blocks + codes.length, unit, greater(unpack_span / unit, 1), pe,
                     piece);
}

template <class Backend>
void copy_tile_scales(const PackedView& from, const WantedRows& rows, uint8_t* to, Pe pe) {
  const TileGrid grid(from.scheme.tile, from.n, from.k, from.scale_stride);
  const auto* const scales = static_cast<const uint8_t*>(from.tile_scales.data());
  const UnpackedScales sizes = unpacked_scales(from, rows);
  const Range mine = share(sizes.rows, pe);
  for (size_t index = mine.begin; index < mine.end; ++index) {
    const size_t first = rows.is_listed ? grid.index(rows[index], 0) : index * grid.stride;
    copy_bytes(Backend{}, to + (index * sizes.row_bytes), 1,
               scales + (first * from.tile_scales.bytes_each()), 1, sizes.row_bytes);
  }
}

inline QuantizedView unpacked_view(const PackedView& from, const WantedRows& rows,
                                   const uint8_t* codes, const void* scales, size_t code_stride) {
  QuantizedView view{.codes = codes,
                     .scheme = from.scheme,
                     .shape = MatrixShape{rows.count, from.k, 0, code_stride},
                     .tensor_scale = from.tensor_scale,
                     .amax = from.amax};
  view.scheme.scale_layout = ScaleLayout::dense;
  if (!spec_of(from.scheme.scaling).has_tiles()) {
    view.scales = static_cast<const uint8_t*>(scales);
    return view;
  }
  if (rows.is_listed) view.scheme.tile.rows = 1;
  view.tile_scales = with_floats(from.tile_scales, [=]<class T>(const T*) {
    return TileScales(static_cast<const T*>(scales));
  });
  return view;
}

template <class Backend>
Quantized unpack_share(const PackedView& from, const WantedRows& rows, uint8_t* codes, void* scales,
                       size_t code_stride, Pe pe) {
  static_assert(Packs<Backend>);
  const QuantizedView to = unpacked_view(from, rows, codes, scales, code_stride);
  const ScalingSpec& spec = spec_of(from.scheme.scaling);
  Status status = check_wanted(from, rows, pe);
  if (status == Status::ok) status = check_operand(to, pe);
  if (status != Status::ok || is_empty(to.shape.matrix())) return {status, to};
  const size_t alignment = spec.has_tiles() ? from.tile_scales.bytes_each() : 1;
  if (reinterpret_cast<std::uintptr_t>(scales) % alignment != 0) return {Status::bad_option, to};
  const Region of_codes = elements_at(to);
  status = check_outputs_apart(of_codes, scales_at(to), from, rows);
  if (status != Status::ok) return {status, to};

  const ByteRows<uint8_t> code_rows{codes, of_codes.stride, of_codes.width};
  auto* const scale_bytes = static_cast<uint8_t*>(scales);
  if (spec.has_scale_bytes()) {
    unpack_blocks<Backend>(from, rows, code_rows, scale_bytes, pe);
  } else {
    unpack_codes<Backend>(from, rows, code_rows, pe);
  }
  if (spec.has_tiles()) copy_tile_scales<Backend>(from, rows, scale_bytes, pe);
  return {status, to};
}

template <class Backend>
Status unpack_gguf_share(const PackedView& from, const WantedRows& rows, uint8_t* blocks,
                         size_t stride, Pe pe) {
  static_assert(Packs<Backend>);
  const GgufView to{blocks, from.scheme.scaling, rows.count, from.k, stride};
  Status status = check_wanted(from, rows, pe);
  if (status == Status::ok) status = check_gguf(to, pe);
  if (status != Status::ok) return status;
  if (!has_gguf_blocks(from.scheme)) return Status::bad_option;
  const Region of_blocks = blocks_at(to);
  status = check_outputs_apart(of_blocks, {}, from, rows);
  if (status != Status::ok || !of_blocks.has_bytes()) return status;

  const GgufBlock block = gguf_block_of(to.scaling);
  if (!rows.is_listed) {
    for_each_gguf_block(block, of_blocks, pe, [&](size_t stored, size_t packed, size_t lanes) {
      move_blocks(Backend{}, block, StoredBlocks<uint8_t>{blocks + stored, of_blocks.stride},
                  PanelBlocks<const uint8_t>{from.bytes + packed, 1}, lanes);
    });
    return status;
  }
  // Listed rows are no neighbours, so a lane is one of a row's blocks.
  const size_t unit = block.bytes();
  const auto piece = [&](size_t index, const uint8_t* column, size_t first, size_t count) {
    const StoredBlocks<uint8_t> stored{blocks + (index * of_blocks.stride) + first, unit};
    const PanelBlocks<const uint8_t> packed{column + (first * panel_width), unit * panel_width};
    move_blocks(Backend{}, block, stored, packed, count / unit);
  };
  for_each_row_piece(from, rows, of_blocks.width, unit, panel_width, pe, piece);
  return status;
}

}  // namespace mxkit::detail
