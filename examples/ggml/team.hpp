/// Running one function on several threads.
///
/// They are OpenMP's, which ggml's CPU back end uses too. Threads of our own would have to share
/// the cores with those, which spin while they wait. The calls are what GCC makes of `#pragma omp`,
/// so that clang also builds this for the library that ggml has loaded.
#pragma once

#include <algorithm>
#include <atomic>

#include "outcome.hpp"

extern "C" {
void GOMP_parallel(void (*body)(void*), void* context, unsigned threads, unsigned flags);
void GOMP_barrier();
int omp_get_thread_num();
int omp_get_num_threads();
}

namespace mxkit::ggml {

struct Barrier {
  Pe pe;
  void operator()() const {
    if (pe.count != 1) GOMP_barrier();
  }
};

struct Share {
  std::size_t first;
  std::size_t count;
};

/// A thread's share of so many items, which starts on a multiple of `unit`.
inline Share share_of(std::size_t items, std::size_t unit, Pe pe) {
  const auto start_of = [&](std::size_t index) {
    return std::min((items + unit - 1) / unit * index / pe.count * unit, items);
  };
  return {start_of(pe.index), start_of(pe.index + 1) - start_of(pe.index)};
}

/// Calls `work(pe)` on up to so many threads. It fails if any of them does not return `ok`.
template <class Work>
Outcome run_team(unsigned threads, const Work& work) {
  struct Call {
    const Work& work;
    std::atomic<Status> status;
  } call{work, Status::ok};
  const auto enter = [](void* erased) {
    Call& shared = *static_cast<Call*>(erased);
    const Pe pe{static_cast<unsigned>(omp_get_thread_num()),
                static_cast<unsigned>(omp_get_num_threads())};
    const Status status = shared.work(pe);
    if (status != Status::ok) shared.status = status;
  };
  if (threads == 1) {
    call.status = work(Pe{});
  } else {
    GOMP_parallel(enter, &call, threads, 0);
  }
  return Outcome::of(call.status);
}

}  // namespace mxkit::ggml
