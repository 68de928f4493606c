/// Packing: a PE's share of the panels' blocks.
#pragma once

#include "mxkit/detail/pack/scalar.hpp"
#include "mxkit/gguf_view.hpp"

#define MXKIT_DETAIL_OPERATOR pack
#include "mxkit/detail/include_backend.hpp"

namespace mxkit::detail {

/// What this operator needs from a back end.
template <class B>
concept Packs =
    MovesBytes<B> && requires(B backend, const StoredCodes& from, size_t column, Range ks,
                              uint8_t* rows, BytePairs<uint8_t> target,
                              BytePairs<const uint8_t> source, size_t pairs, size_t lanes) {
      // The rows of codes of the panel from `column` on, for whole bytes of k. What lies outside
      // the matrix is zero.
      pack_codes(backend, from, column, ks, rows);
      // `copy_bytes`, where the count is often less than a vector holds.
      copy_lanes(backend, rows, lanes, source.first, lanes, lanes);
      // A target pair is the two low nibbles of a source pair, and then its two high nibbles.
      regroup_nibbles(backend, target, source, pairs, lanes);
    };

template <class Backend>
Status pack_share(const QuantizedView& from, uint8_t* bytes, Pe pe) {
  static_assert(Packs<Backend>);
  const Status status = check_operand(from, pe);
  if (status != Status::ok || is_empty(from.shape.matrix())) return status;
  if (bytes == nullptr) return Status::bad_option;

  const StoredOperand stored(from);
  const StoredCodes& codes = stored.codes;
  const PanelMap panels(from.scheme, codes.k);
  const Status apart = check_apart<1>([&]() MXKIT_DETAIL_INLINED {
    return Regions{array_at(bytes, panels.bytes(codes.lines)), elements_at(from), scales_at(from)};
  });
  if (apart != Status::ok) return apart;
  const size_t unit = stored.block != 0 ? stored.block : 256;
  const auto piece = [&](size_t panel, size_t first, size_t count) {
    const size_t column = panel * panel_width;
    const size_t block = first / unit;
    pack_codes(Backend{}, codes, column, Range{first, first + count},
               bytes + panels.codes_at(column, block, first));
    if (stored.block == 0) return;
    const ScaleRun run = stored.map.across_lines(column, block);
    uint8_t* row = bytes + panels.scales_at(column, block);
    for (size_t line = 0; line < panel_width; ++line)
      row[line] = column + line < codes.lines ? from.scales[run.offset + (line * run.stride)] : 0;
  };
  for_each_piece(ceil_div(codes.lines, panel_width), panels.padded_k(), unit, unit, pe, piece);
  return Status::ok;
}

/// For rows of GGUF blocks, which are read or written.
constexpr Status check_gguf(const GgufView& view, Pe pe) {
  if (pe.index >= pe.count) return Status::bad_pe;
  const size_t row_bytes = gguf_row_bytes(view.scaling, view.k);
  const bool fits = fits_memory(view.n, greater(view.stride, view.k)) &&
                    fits_memory(round_up(view.n, panel_width), row_bytes);
  if (!gguf_block_of(view.scaling).divides(view.k) || !fits) return Status::bad_option;
  if (view.stride != 0 && view.stride < row_bytes) return Status::bad_stride;
  return view.blocks != nullptr || view.n == 0 || view.k == 0 ? Status::ok : Status::bad_option;
}

/// Of a checked view.
constexpr Region blocks_at(const GgufView& view) {
  const size_t row_bytes = gguf_row_bytes(view.scaling, view.k);
  return {view.blocks, view.n, row_bytes, greater(view.stride, row_bytes)};
}

/// Calls `visit(stored, packed, lanes)` on the PE's share of the blocks of whole panels, with the
/// offsets of a block in the `rows` and in the packed bytes. A lane is one of a panel's lines.
template <class Visit>
void for_each_gguf_block(GgufBlock block, const Region& rows, Pe pe, Visit visit) {
  const auto piece = [&](size_t panel, size_t byte, size_t) {
    const size_t line = panel * panel_width;
    visit((line * rows.stride) + byte, (line * rows.width) + (byte * panel_width),
          lesser(panel_width, rows.rows - line));
  };
  for_each_piece(ceil_div(rows.rows, panel_width), rows.width, block.bytes(), block.bytes(), pe,
                 piece);
}

template <class Backend>
Status pack_share(const GgufView& from, uint8_t* bytes, Pe pe) {
  static_assert(Packs<Backend>);
  const Status status = check_gguf(from, pe);
  if (status != Status::ok || from.n == 0 || from.k == 0) return status;
  if (bytes == nullptr) return Status::bad_option;
  const Region rows = blocks_at(from);
  if (share_a_byte(array_at(bytes, round_up(from.n, panel_width) * rows.width), rows))
    return Status::bad_overlap;

  const GgufBlock block = gguf_block_of(from.scaling);
  for_each_gguf_block(block, rows, pe, [&](size_t stored, size_t packed, size_t lanes) {
    if (lanes != panel_width) zero_bytes(Backend{}, bytes + packed, 1, block.bytes() * panel_width);
    move_blocks(Backend{}, block, PanelBlocks<uint8_t>{bytes + packed, 1},
                StoredBlocks<const uint8_t>{from.blocks + stored, rows.stride}, lanes);
  });
  return Status::ok;
}

}  // namespace mxkit::detail
