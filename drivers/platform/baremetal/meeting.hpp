/// The barrier's logic, apart from how a board sleeps and wakes its harts.
#pragma once

#include <atomic>

namespace mxkit::platform::baremetal {

class Meeting {
 public:
  /// Returns once `count` harts have called. What any wrote before is then visible to all.
  /// `wake()` is called after the counter has moved, and `sleep_while_equal(counter, value)` must
  /// read it with acquire order.
  template <class Wake, class Sleep>
  void attend(unsigned count, Wake wake, Sleep sleep_while_equal) {
    const unsigned meeting = held_.load(std::memory_order_relaxed);
    if (arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 == count) {
      arrived_.store(0, std::memory_order_relaxed);
      held_.fetch_add(1, std::memory_order_release);
      wake();
    } else {
      sleep_while_equal(held_, meeting);
    }
  }

 private:
  std::atomic<unsigned> arrived_ = 0;
  std::atomic<unsigned> held_ = 0;
};

}  // namespace mxkit::platform::baremetal
