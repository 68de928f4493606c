/// Packing: a PE's share of the panels' blocks.
#pragma once

#include "mxkit/detail/pack/scalar.hpp"

#define MXKIT_DETAIL_OPERATOR pack
#include "mxkit/detail/include_backend.hpp"

namespace mxkit::detail {

/// What this operator needs from a back end.
template <class B>
concept Packs =
    requires(B backend, const StoredCodes& from, size_t column, Range ks, uint8_t* rows) {
      // The rows of codes of the panel from `column` on, for whole bytes of k. What lies outside
      // the matrix is zero.
      pack_codes(backend, from, column, ks, rows);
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

}  // namespace mxkit::detail
