/// Streams a tensor of any size through a 16 KiB scratchpad for each PE: bf16 to e4m3 along rows.
/// One half is filled while the other is quantised. `transfer` stands in for a DMA engine.
#include <cstring>

#include "mxkit/driver_arguments.hpp"
#include "mxkit/mx_quantize.hpp"

namespace mxkit::driver {
namespace {

using std::size_t;
using std::uint8_t;

constexpr size_t tile_capacity = 2688;  // 84 blocks of 32

struct Slot {
  Bf16 values[tile_capacity];
  uint8_t codes[tile_capacity];
  uint8_t scales[tile_capacity / 32];
};
struct Scratchpad {
  Slot slots[2];
};
static_assert(sizeof(Scratchpad) <= size_t{16} * 1024);

void transfer(void* to, const void* from, size_t bytes) { std::memcpy(to, from, bytes); }

struct Stream {
  const Bf16* values;
  uint8_t* codes;
  uint8_t* scales;
  MatrixShape shape;
  MxOptions options;
  size_t tile_columns = tile_capacity / options.block_size * options.block_size;
  size_t tiles_in_row = (shape.columns + tile_columns - 1) / tile_columns;

  struct Tile {
    size_t row;
    size_t first;
    size_t columns;
  };

  [[nodiscard]] Tile tile(size_t number) const {
    const size_t first = number % tiles_in_row * tile_columns;
    const size_t left = shape.columns - first;
    return {number / tiles_in_row, first, left < tile_columns ? left : tile_columns};
  }

  void fetch(const Tile& tile, Slot& slot) const {
    transfer(slot.values, values + (tile.row * shape.columns) + tile.first,
             tile.columns * sizeof(Bf16));
  }

  void put_back(const Tile& tile, const Slot& slot) const {
    transfer(codes + (tile.row * shape.columns) + tile.first, slot.codes, tile.columns);
    for (size_t block = 0; block * options.block_size < tile.columns; ++block) {
      scales[mx_scale_offset(shape, options, tile.row, (tile.first / options.block_size) + block)] =
          slot.scales[block];
    }
  }

  Status run(Scratchpad& pad, Pe pe) const {
    const size_t tiles = shape.rows * tiles_in_row;
    if (pe.index < tiles) fetch(tile(pe.index), pad.slots[0]);
    for (size_t number = pe.index, turn = 0; number < tiles; number += pe.count, turn ^= 1) {
      if (number + pe.count < tiles) fetch(tile(number + pe.count), pad.slots[turn ^ 1]);
      Slot& slot = pad.slots[turn];
      const MatrixShape staged{1, tile(number).columns};
      const Status status =
          mx_quantize_tile<Format::e4m3>(slot.values, slot.codes, slot.scales, staged, options);
      if (status != Status::ok) return status;
      put_back(tile(number), slot);
    }
    return Status::ok;
  }
};

}  // namespace

void run_case() {
  require("algo", "ocp");
  require("in-dtype", "bf16");
  require("dtype", "e4m3");
  require("scale-layout", "dense");  // Tiles write no padding, and this layout has none.
  const auto shape = mx_shape<MatrixShape>();
  const MxOptions options = mx_options();
  const Stream stream{input<Bf16>(shape.rows * shape.columns),
                      output(code_bytes(Format::e4m3, shape)),
                      output(mx_scale_bytes(shape, options), "scale"), shape, options};
  auto* pads = scratch<Scratchpad>(pe_count());
  launch([&](Pe pe) { return stream.run(pads[pe.index], pe); });
}

}  // namespace mxkit::driver
