#include <numeric>

#include "support.hpp"

namespace mxkit::test {
namespace {

/// In each round, every PE writes its own slot and then reads them all.
void exchange(unsigned count, bool meet) {
  std::vector<unsigned> slots(count);
  run_together(count, [&](Pe pe, const Sync& sync) {
    bool agreed = true;
    for (unsigned round = 1; round <= 200; ++round) {
      slots[pe.index] = round;
      if (meet) sync();
      agreed &= std::accumulate(slots.begin(), slots.end(), 0U) == round * count;
      sync();
    }
    return agreed || !meet ? Status::ok : Status::bad_pe;
  });
}

TEST(Meeting, WhatAnyPeWroteBeforeItIsSeenByAll) {
  for (const unsigned count : {1, 2, 5}) exchange(count, true);
}

// test_googletest.py runs these two, to see that the sanitizers are there to catch them.
TEST(Meeting, DISABLED_Skipped) { exchange(2, false); }

TEST(Mx, DISABLED_ScalesTooShort) {
  const std::vector<float> values(96);
  Bytes codes(96);
  Bytes scales(3);
  EXPECT_EQ(mx_quantize_tail<Format::e4m3>(values.data(), codes.data(), scales.data(), {1, 96}),
            Status::ok);
}

}  // namespace
}  // namespace mxkit::test
