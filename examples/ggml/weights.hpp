/// A tensor that is stored packed, and is written and read as the GGUF blocks that ggml knows.
#pragma once

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <mxkit/pack.hpp>
#include <mxkit/unpack.hpp>
#include <optional>
#include <vector>

namespace mxkit::ggml {

using std::size_t;
using std::uint8_t;

inline constexpr size_t panel_rows = 32;  ///< Of `PackedLayout::panels_of_32`.

constexpr size_t panels_in(size_t rows) { return (rows + panel_rows - 1) / panel_rows; }

/// `count` rows from `first` on, which starts a panel.
inline PackedView rows_of(PackedView matrix, size_t first, size_t count) {
  matrix.bytes += first * gguf_row_bytes(matrix.scheme.scaling, matrix.k);
  matrix.n = count;
  return matrix;
}

/// Some matrices of [n, k], one after the other.
struct WeightsShape {
  Scaling scaling;
  size_t k;
  size_t n;
  size_t matrices;

  [[nodiscard]] size_t row_bytes() const { return gguf_row_bytes(scaling, k); }
  [[nodiscard]] size_t gguf_bytes() const { return matrices * n * row_bytes(); }
};

/// Its memory holds the panels of each matrix, and then a byte for each panel, which is set if the
/// panel has a *disputed* scale: one that is NaN or negative here, and another number to ggml.
class PackedWeights {
 public:
  PackedWeights(const WeightsShape& shape, void* memory)
      : shape_(shape), bytes_(static_cast<uint8_t*>(memory)) {}

  static size_t memory_bytes(const WeightsShape& shape) {
    const PackedWeights sized(shape, nullptr);
    return sized.panel_count() * (sized.panel_bytes() + 1);
  }

  [[nodiscard]] const WeightsShape& shape() const { return shape_; }

  /// For fresh memory, before anything else.
  void reset() const { std::fill_n(disputes(), panel_count(), 0); }

  [[nodiscard]] bool has_disputed_scales() const {
    return std::memchr(disputes(), 1, panel_count()) != nullptr;
  }

  /// Offsets and sizes count bytes of the GGUF blocks, and may start and end anywhere.
  void write(size_t offset, const void* from, size_t size) const {
    for_each_piece(offset, size, [&](const Piece& piece) {
      const uint8_t* blocks = static_cast<const uint8_t*>(from) + piece.done;
      std::vector<uint8_t> edited;
      if (piece.size != piece.rows * shape_.row_bytes()) {
        edited = unpacked(piece);
        std::copy_n(blocks, piece.size, &edited[piece.skipped]);
        blocks = edited.data();
      }
      const GgufView rows{blocks, shape_.scaling, piece.rows, shape_.k};
      require(pack(rows, panel_at(piece.panel)).status);
      disputes()[piece.panel] = has_disputed_scales(rows) ? 1 : 0;
    });
  }

  void read(size_t offset, void* to, size_t size) const {
    for_each_piece(offset, size, [&](const Piece& piece) {
      std::copy_n(&unpacked(piece)[piece.skipped], piece.size,
                  static_cast<uint8_t*>(to) + piece.done);
    });
  }

  void fill(size_t offset, uint8_t value, size_t size) const {
    const std::vector<uint8_t> values(panel_bytes(), value);
    for_each_piece(offset, size, [&](const Piece& piece) {
      write(offset + piece.done, values.data(), piece.size);
    });
  }

  /// The `n` rows from this byte of the blocks on, if they start a panel and lie in one matrix.
  [[nodiscard]] std::optional<PackedView> rows_at(size_t offset, size_t n) const {
    const size_t row = offset / shape_.row_bytes();
    const size_t within = row % shape_.n;
    if (offset % shape_.row_bytes() != 0 || within % panel_rows != 0 || within + n > shape_.n)
      return std::nullopt;
    return rows_of(matrix(row / shape_.n), within, n);
  }

  [[nodiscard]] PackedView matrix(size_t index) const {
    return view_from(panel_of(index * shape_.n), shape_.n);
  }

 private:
  /// What a range of the blocks' bytes has of one panel.
  struct Piece {
    size_t panel;
    size_t rows;     ///< How many the panel has.
    size_t skipped;  ///< The bytes of those rows that come before the piece.
    size_t size;
    size_t done;  ///< The bytes of the range that come before it.
  };

  template <class Visit>
  void for_each_piece(size_t offset, size_t size, Visit visit) const {
    for (size_t done = 0; done < size;) {
      const size_t row = (offset + done) / shape_.row_bytes();
      const size_t first = row - (row % shape_.n % panel_rows);
      const size_t rows = std::min(panel_rows, shape_.n - (first % shape_.n));
      const size_t skipped = offset + done - (first * shape_.row_bytes());
      const size_t taken = std::min((rows * shape_.row_bytes()) - skipped, size - done);
      visit(Piece{panel_of(row), rows, skipped, taken, done});
      done += taken;
    }
  }

  [[nodiscard]] std::vector<uint8_t> unpacked(const Piece& piece) const {
    std::vector<uint8_t> blocks(piece.rows * shape_.row_bytes());
    require(unpack_gguf(view_from(piece.panel, piece.rows), blocks.data()));
    return blocks;
  }

  /// gguf_view.hpp says where the scales are, and up to which byte the two libraries agree.
  static bool has_disputed_scales(const GgufView& rows) {
    const bool is_mx = rows.scaling == Scaling::mx;
    const size_t block_bytes = gguf_row_bytes(rows.scaling, is_mx ? 32 : 64);
    const uint8_t* const end = rows.blocks + (rows.n * gguf_row_bytes(rows.scaling, rows.k));
    uint8_t highest = 0;
    for (const uint8_t* block = rows.blocks; block != end; block += block_bytes)
      highest = std::max(highest, is_mx ? *block : *std::max_element(block, block + 4));
    return highest > (is_mx ? 0xFE : 0x7E);
  }

  /// ggml makes no tensor whose rows are not whole blocks, and nothing else can fail here.
  static void require(Status status) {
    if (status != Status::ok) std::abort();
  }

  [[nodiscard]] size_t panel_count() const { return shape_.matrices * panels_in(shape_.n); }
  [[nodiscard]] size_t panel_bytes() const { return panel_rows * shape_.row_bytes(); }
  /// `row` counts through all matrices.
  [[nodiscard]] size_t panel_of(size_t row) const {
    return (row / shape_.n * panels_in(shape_.n)) + (row % shape_.n / panel_rows);
  }
  [[nodiscard]] uint8_t* panel_at(size_t panel) const { return bytes_ + (panel * panel_bytes()); }
  [[nodiscard]] uint8_t* disputes() const { return panel_at(panel_count()); }
  [[nodiscard]] PackedView view_from(size_t panel, size_t n) const {
    return {panel_at(panel), {shape_.scaling, Format::e2m1}, n, shape_.k};
  }

  WeightsShape shape_;
  uint8_t* bytes_;
};

}  // namespace mxkit::ggml
