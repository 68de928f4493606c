/// Running one function on several threads.
///
/// They are OpenMP's, which ggml's CPU back end uses too. Threads of our own would have to share
/// the cores with those, which spin while they wait. The calls are what GCC makes of `#pragma omp`,
/// so that clang also builds this for the library that ggml has loaded.
#pragma once

#include <atomic>
#include <mxkit/types.hpp>
#include <stdexcept>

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

/// Calls `work(pe)` on up to so many threads. It throws if any of them does not return `ok`.
template <class Work>
void run_team(unsigned threads, const Work& work) {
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
  if (call.status != Status::ok) throw std::runtime_error(describe(call.status));
}

}  // namespace mxkit::ggml
