/// How a matrix multiply is cut up to fit its workspace. loop.hpp has the loop nest.
///
/// A *k-block* is the run of k that is summed before scales are applied. With few rows of A the
/// plan is *direct*: B's codes are decoded in registers, for each row. With more it is *tiled*: a
/// chunk is decoded once, into a tile.
#pragma once

#include "mxkit/detail/operands.hpp"

namespace mxkit::detail {

/// What the multiply-adds work on, and so what A is prepared as.
enum class Arithmetic : uint8_t {
  floats,
  integers,   ///< A byte for each element.
  digits,     ///< Two bytes for each, and floats for the k-blocks that those cannot hold.
  unsigned_b  ///< As `integers`, by values of B that are raised to be unsigned.
};

/// A back end's choice for one call. Both factors are powers of two.
struct Method {
  Arithmetic arithmetic = Arithmetic::floats;
  float a_factor = 1;  ///< Prepared floats are A's values times this.
  float unit = 1;      ///< A k-block's sum is this times what the multiply-adds give.
};

/// Inner loops take this many k at a time. A k-block of one or two steps is *short*.
inline constexpr size_t k_step = 16;
inline constexpr size_t span_unit = 2 * k_step;
/// A chunk that is read more than once should fit a first-level cache.
inline constexpr size_t longest_chunk_bytes = size_t{16} * 1024;
/// In a tiled plan A's pitch is fixed, so that one address reaches many rows.
inline constexpr size_t tile_pitch_bytes = 256;
inline constexpr size_t most_floats_a_pe = size_t{48} * 1024 / sizeof(float);

struct Sizes {
  size_t m;
  size_t n;
  size_t real_k;
  size_t k;  ///< Padded to whole steps, and to a whole k-block if that is short.
  /// These three are 0 where there are no block scales.
  size_t a_block;
  size_t b_block;
  size_t k_block;
  bool b_has_nibbles;

  [[nodiscard]] constexpr bool has_short_k_blocks() const {
    return k_block != 0 && k_block <= span_unit;
  }
  /// Prepared A has one scale for each *grain*, which is `1 << grain_log2()` of k.
  [[nodiscard]] constexpr int grain_log2() const { return k_block == k_step ? 4 : 5; }
};

template <class A, class B>
MXKIT_DETAIL_INLINE constexpr Sizes sizes_of(const A& a, const B& b) {
  const size_t k_block = k_block_of(a, b);
  const size_t k = k_of(a);
  return {.m = lines_of(a),
          .n = lines_of(b),
          .real_k = k,
          .k = k_block == span_unit ? round_up(k, span_unit) : round_up(k, k_step),
          .a_block = block_of(a),
          .b_block = block_of(b),
          .k_block = k_block,
          .b_has_nibbles = spec_of(b.scheme.format).has_nibbles()};
}

/// The workspace's floats, less one for each PE's amax. They are never more than both operands
/// would take as floats.
constexpr size_t room_for(const Sizes& sizes, unsigned pe_count) {
  const size_t k_blocks = sizes.k_block == 0 ? 0 : blocks_in(sizes.real_k, sizes.k_block);
  const size_t most = (most_floats_a_pe - 1) * pe_count;
  const size_t line = lesser(round_up(sizes.real_k, k_step) + k_blocks, most);
  return static_cast<size_t>(lesser(uint64_t{lesser(sizes.m + sizes.n, most)} * line, most));
}

constexpr size_t workspace_floats(const Sizes& sizes, unsigned pe_count) {
  return pe_count + room_for(sizes, pe_count);
}

/// A band of A's rows over a span of k, decoded. It has only the planes that the arithmetic uses.
struct Prepared {
  float* floats;
  std::int8_t* integers;  ///< Of two digits, the low one comes first.
  /// For `digits`, a bit for each element, set if its digits are not its value. For `unsigned_b`,
  /// four bytes for each step, which undo what raising B adds to its sums.
  uint8_t* notes;
  size_t pitch;  ///< The planes are [span / pitch, rows, pitch].
  /// The strides of A's scales, which are [grains, rows]. With none, both are 0 and a 1 stands in.
  size_t grain_stride;
  size_t row_stride;
  bool has_fast_scales = false;  ///< What the back end's `are_fast_scales` said of them.
};

/// The floats that each plane of `Prepared` takes for `span_unit` elements.
struct PlaneSizes {
  size_t floats;
  size_t integers;
  size_t notes;
  size_t scales;

  [[nodiscard]] constexpr size_t total() const { return floats + integers + notes + scales; }
};

constexpr PlaneSizes plane_sizes(const Sizes& sizes, Arithmetic arithmetic) {
  constexpr size_t byte_plane = span_unit / sizeof(float);
  const size_t scales = sizes.a_block != 0 ? span_unit >> sizes.grain_log2() : 0;
  if (arithmetic == Arithmetic::floats) return {span_unit, 0, 0, scales};
  if (arithmetic == Arithmetic::integers) return {0, byte_plane, 0, scales};
  if (arithmetic == Arithmetic::unsigned_b) return {0, byte_plane, span_unit / k_step, scales};
  return {span_unit, 2 * byte_plane, byte_plane / 8, scales};
}

/// Sizes of buffers are in floats, for each PE. One that has none is on the stack.
struct Plan {
  size_t rows = 0;  ///< In a band of A.
  size_t span = 0;
  size_t pitch = span;
  size_t depth = 0;   ///< The most k in a chunk.
  size_t panels = 1;  ///< A PE keeps the sums of so many from one span to the next.
  size_t sums = 0;
  size_t tile = 0;
  size_t codes = 0;  ///< For a chunk of stored weights, packed.
  size_t bands = 1;  ///< How many are prepared at once: one, or all of A's.

  [[nodiscard]] constexpr size_t own_floats() const { return sums + tile + codes; }
};

/// The room that the plan takes with so many bands prepared.
constexpr uint64_t room_taken(const Plan& plan, const Sizes& sizes, Arithmetic arithmetic,
                              size_t pe_count, size_t bands) {
  const uint64_t units = uint64_t{bands} * plan.rows * (plan.span / span_unit);
  return (plan.own_floats() * pe_count) + (units * plane_sizes(sizes, arithmetic).total());
}

/// A long k-block is kept apart from the total until its last chunk.
constexpr size_t sums_a_row(const Sizes& sizes) {
  return sizes.k_block > span_unit ? 2 * panel_width : panel_width;
}

/// Rows give way before the span does, because a whole row is prepared only once. The workspace
/// always has `room` for the shortest span of one row. A chunk is read once only if it serves one
/// row, and one vector `spans_panel`.
MXKIT_DETAIL_INLINE constexpr Plan direct_plan(const Sizes& sizes, Arithmetic arithmetic,
                                               bool spans_panel, size_t room, size_t pe_count) {
  constexpr size_t most_rows = 8;
  constexpr size_t spare_codes = 4096 / sizeof(float);  // Longer chunks than the stack holds.
  const size_t unit_floats = plane_sizes(sizes, arithmetic).total();
  const size_t units = ceil_div(sizes.k, span_unit);
  const size_t cached = longest_chunk_bytes / panel_width * (sizes.b_has_nibbles ? 2 : 1);
  Plan plan{.rows = lesser(sizes.m, most_rows), .span = units * span_unit, .depth = cached};
  const auto taken = [&] { return (plan.sums * pe_count) + (plan.rows * units * unit_floats); };
  for (; plan.rows > 1; plan.rows /= 2) {
    plan.sums = plan.rows * sums_a_row(sizes);
    if (taken() <= room) break;
  }
  if (plan.rows == 1) {
    plan.sums = 0;
    if (taken() > room) plan.pitch = plan.span = room / unit_floats * span_unit;
    if (spans_panel) plan.depth = plan.span;
  }
  if (taken() + (spare_codes * pe_count) <= room) plan.codes = spare_codes;
  return plan;
}

/// B is decoded again for each `rows`, and unless the span is all of k, A is prepared again for
/// each `panels`. If not even a few rows fit, `rows` is 0.
constexpr Plan tiled_plan(const Sizes& sizes, Arithmetic arithmetic, size_t room, size_t pe_count) {
  constexpr size_t most_rows = 48;
  constexpr size_t fewest_rows = 6;
  constexpr size_t most_panels = 4;
  const bool of_floats = arithmetic == Arithmetic::floats;
  const size_t depth = of_floats ? tile_pitch_bytes / sizeof(float) : tile_pitch_bytes;
  const size_t whole = round_up(sizes.k, depth);
  Plan plan{.pitch = depth, .depth = depth};
  plan.codes = depth * panel_width / sizeof(float) / (sizes.b_has_nibbles ? 2 : 1);
  // A tile also has a row of scales for each step.
  plan.tile = ((of_floats ? depth : depth / sizeof(float)) + (depth / k_step)) * panel_width;
  const auto fits = [&](size_t rows, size_t panels, size_t shortest) {
    plan.rows = rows;
    plan.panels = panels;
    plan.sums = rows * panels * sums_a_row(sizes);
    if (plan.own_floats() * pe_count >= room) return false;
    const size_t left = room - (plan.own_floats() * pe_count);
    const size_t longest = left / (rows * plane_sizes(sizes, arithmetic).total()) * span_unit;
    plan.span = longest >= whole ? whole : longest / depth * depth;
    return plan.span >= shortest;
  };
  for (size_t rows = lesser(sizes.m, most_rows); rows >= lesser(sizes.m, fewest_rows); rows /= 2) {
    if (fits(rows, 1, whole)) return plan;
    for (size_t panels = most_panels; panels != 0; panels /= 2) {
      if (fits(rows, panels, depth)) return plan;
    }
  }
  return {};
}

}  // namespace mxkit::detail
