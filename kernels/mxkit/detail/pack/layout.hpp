/// Where the bytes of packed weights are. docs/numerics.md describes this layout.
#pragma once

#include "mxkit/detail/view_geometry.hpp"

namespace mxkit::detail {

/// A panel is this many lines of B, which are columns of D. Each of its rows has a byte for each.
inline constexpr size_t panel_width = 32;

/// A panel is its blocks in rising k, and a block is a row of scales and then rows of codes.
class PanelMap {
 public:
  constexpr PanelMap(const Scheme& scheme, size_t k)
      : codes_to_a_byte_log2_(spec_of(scheme.format).has_nibbles() ? 1 : 0),
        block_(block_size_of(scheme)),
        padded_k_(block_ == short_block ? round_up(k, short_block) : round_up(k, block_unit)),
        panel_bytes_(code_bytes(padded_k_) +
                     (block_ == 0 ? 0 : blocks_in(k, block_) * panel_width)) {}

  [[nodiscard]] constexpr size_t padded_k() const { return padded_k_; }
  /// Of as many panels as hold `lines`.
  [[nodiscard]] constexpr size_t bytes(size_t lines) const {
    return ceil_div(lines, panel_width) * panel_bytes_;
  }
  /// Of a panel's rows for an even `count` of k.
  [[nodiscard]] constexpr size_t code_bytes(size_t count) const {
    return (count >> codes_to_a_byte_log2_) * panel_width;
  }
  [[nodiscard]] constexpr size_t block_bytes() const {
    return block_ == 0 ? 0 : panel_width + code_bytes(block_);
  }
  /// `column` is the first of a panel.
  [[nodiscard]] constexpr size_t scales_at(size_t column, size_t block) const {
    return (column / panel_width * panel_bytes_) + (block * block_bytes());
  }
  /// `block` is the one that holds `k`.
  [[nodiscard]] constexpr size_t codes_at(size_t column, size_t block, size_t k) const {
    return scales_at(column, 0) + (block_ == 0 ? 0 : (block + 1) * panel_width) + code_bytes(k);
  }

 private:
  int codes_to_a_byte_log2_;
  size_t block_;
  size_t padded_k_;
  size_t panel_bytes_;
};

}  // namespace mxkit::detail
