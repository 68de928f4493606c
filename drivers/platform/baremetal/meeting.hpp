/// The barrier's logic, apart from how a board sleeps and wakes its harts.
#pragma once

namespace mxkit::platform::baremetal {

/// Whoever reads a value also sees what was written before the increment that gave it. `<atomic>`
/// would need the headers of a C library for the target.
class Counter {
 public:
  [[nodiscard]] unsigned read() const { return __atomic_load_n(&value_, __ATOMIC_ACQUIRE); }
  /// Returns the new value.
  unsigned increment() { return __atomic_add_fetch(&value_, 1, __ATOMIC_ACQ_REL); }
  void reset() { __atomic_store_n(&value_, 0, __ATOMIC_RELAXED); }

 private:
  unsigned value_ = 0;
};

class Meeting {
 public:
  /// Returns once `count` harts have called. What any wrote before is then visible to all.
  /// `wake()` is called after the counter has moved, and `sleep_while_equal(counter, value)` waits
  /// for that.
  template <class Wake, class Sleep>
  void attend(unsigned count, Wake wake, Sleep sleep_while_equal) {
    const unsigned meeting = held_.read();
    if (arrived_.increment() == count) {
      arrived_.reset();
      held_.increment();
      wake();
    } else {
      sleep_while_equal(held_, meeting);
    }
  }

 private:
  Counter arrived_;
  Counter held_;
};

}  // namespace mxkit::platform::baremetal
