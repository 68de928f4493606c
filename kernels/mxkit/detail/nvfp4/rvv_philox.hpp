/// RVV back end: Philox4x32-10, one counter a lane.
#pragma once

#include "mxkit/detail/nvfp4/recipe.hpp"
#include "mxkit/detail/rvv/vectors.hpp"

namespace mxkit::detail::rvv {

using Counters = Vec<uint32_t, m2>;

/// The counters are `steps` past those whose halves are given. Word k of a lane goes to
/// `words[lane * lane_stride + k * word_stride]`.
inline void philox(uint64_t seed, Counters::Type low, Counters::Type high, Counters::Type steps,
                   uint32_t output, uint32_t* words, size_t lane_stride, size_t word_stride,
                   size_t vl) {
  auto word0 = add(low, steps, vl);
  auto word1 = __riscv_vadc(high, 0U, below(word0, low, vl), vl);
  auto word2 = Counters::splat(output, vl);
  auto word3 = Counters::splat(0, vl);
  auto low_key = static_cast<uint32_t>(seed);
  auto high_key = static_cast<uint32_t>(seed >> 32);
#pragma GCC unroll 10
  for (int round = 0; round < philox_rounds; ++round) {
    const auto next0 =
        bit_xor(mul_high(word2, philox_multipliers[1], vl), bit_xor(word1, low_key, vl), vl);
    const auto next2 =
        bit_xor(mul_high(word0, philox_multipliers[0], vl), bit_xor(word3, high_key, vl), vl);
    word1 = mul(word2, philox_multipliers[1], vl);
    word3 = mul(word0, philox_multipliers[0], vl);
    word0 = next0;
    word2 = next2;
    low_key += philox_key_steps[0];
    high_key += philox_key_steps[1];
  }
  store(words, lane_stride, word0, vl);
  store(words + word_stride, lane_stride, word1, vl);
  store(words + (2 * word_stride), lane_stride, word2, vl);
  store(words + (3 * word_stride), lane_stride, word3, vl);
}

/// The random bytes of neighbouring elements of a row.
class RandomRow {
 public:
  static constexpr size_t longest = 768;

  RandomRow(uint64_t seed, const CodePlace& place, size_t count)
      : skipped_(place.element % philox_bytes) {
    const size_t counters = ceil_div(skipped_ + count, philox_bytes);
    const uint64_t counter = place.element / philox_bytes;
    for_each_step(counters, Counters::lanes(), [&](size_t first, size_t vl) {
      philox(seed, Counters::splat(static_cast<uint32_t>(counter + first), vl),
             Counters::splat(static_cast<uint32_t>((counter + first) >> 32), vl),
             Counters::iota(vl), place.output, words_ + (4 * first), 4, 1, vl);
    });
  }

  [[nodiscard]] const uint8_t* bytes() const {
    return reinterpret_cast<const uint8_t*>(words_) + skipped_;
  }

 private:
  size_t skipped_;
  uint32_t words_[(longest + philox_bytes) / sizeof(uint32_t)];
};

/// The random bytes of 16 elements of each of `count` rows, with a lane for each row.
class RandomBlocks {
 public:
  /// The most rows. Where blocks straddle two counters, the second has the upper half of the lanes.
  static size_t most(const CodePlace& place) {
    return straddles(place) ? most_rows / 2 : most_rows;
  }

  RandomBlocks(uint64_t seed, const CodePlace& place, size_t count) {
    for_each_step(count, Counters::lanes(), [&](size_t first, size_t vl) {
      const uint64_t start = place.at(first, 0).element;
      const uint64_t length = place.length;
      const auto lanes = Counters::iota(vl);
      const auto low =
          add(mul(lanes, static_cast<uint32_t>(length), vl), static_cast<uint32_t>(start), vl);
      const auto above_low = mul_add(mul_high(lanes, static_cast<uint32_t>(length), vl),
                                     static_cast<uint32_t>(length >> 32), lanes, vl);
      const auto high = __riscv_vadc(above_low, static_cast<uint32_t>(start >> 32),
                                     below(low, static_cast<uint32_t>(start), vl), vl);
      for (uint32_t next = 0; next < (straddles(place) ? 2 : 1); ++next) {
        philox(seed, bit_or(shift_right(low, 4, vl), shift_left(high, 28, vl), vl),
               shift_right(high, 4, vl), Counters::splat(next, vl), place.output,
               words_[0] + (next * most_rows / 2) + first, 1, most_rows, vl);
      }
      if (straddles(place)) skip(bit_and(low, 15U, vl), first, vl);
    });
  }

  /// The bytes of an even element and of the next.
  template <int W>
  [[nodiscard]] MXKIT_DETAIL_INLINE auto pairs(size_t element, size_t vl) const {
    return narrow(U32<W>::load(words_[element / 4], vl), element % 4 * 8, vl);
  }

 private:
  static constexpr size_t most_rows = 32;

  static bool straddles(const CodePlace& place) { return place.length % philox_bytes != 0; }

  /// Moves each lane's 32 bytes down by so many.
  void skip(Counters::Type bytes, size_t first, size_t vl) {
    const auto lanes = add(Counters::iota(vl), static_cast<uint32_t>(first), vl);
    const auto word_at = [&](uint32_t word) {
      const auto index = add(shift_right(bytes, 2, vl), word, vl);
      const auto lane = mul_add(lanes, uint32_t{most_rows / 2}, shift_right(index, 2, vl), vl);
      const auto offsets = mul_add(lane, uint32_t{most_rows}, bit_and(index, 3U, vl), vl);
      return __riscv_vluxei32(words_[0], shift_left(offsets, 2, vl), vl);
    };
    // A shift reads five bits of its count.
    const auto down = shift_left(bytes, 3, vl);
    auto lower = word_at(0);
    for (uint32_t word = 0; word < 4; ++word) {
      const auto upper = word_at(word + 1);
      const auto raised = shift_left(shift_left(upper, 1, vl), sub_from(down, 31U, vl), vl);
      store(words_[word] + first, bit_or(shift_right(lower, down, vl), raised, vl), vl);
      lower = upper;
    }
  }

  uint32_t words_[4][most_rows];
};

/// Stands in for either where rounding takes no random bytes.
struct NotRandom {
  static constexpr size_t longest = longest_nvfp4_span;

  static size_t most(const CodePlace&) { return most_lanes; }
  NotRandom(uint64_t, const CodePlace&, size_t) {}
  [[nodiscard]] static const uint8_t* bytes() { return nullptr; }
  template <int W>
  [[nodiscard]] static auto pairs(size_t, size_t) {
    return U16<W>::undefined();
  }
};

template <Round M, class Random>
using RandomFor = std::conditional_t<M == Round::stochastic, Random, NotRandom>;

}  // namespace mxkit::detail::rvv
