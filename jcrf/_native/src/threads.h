// Work on several threads. They last for one call, so a forked process has none to miss.
#pragma once

#include <sched.h>

#include <functional>
#include <future>
#include <mutex>
#include <vector>

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

#include "vectors.h"

namespace jcrf {

// While one lives, its thread rounds subnormal numbers to 0. On x86 each of those costs a hundred cycles.
class FlushSubnormals {
#if defined(__SSE2__)
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | kFlushToZero | kSubnormalsAreZero); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushToZero = 0x8000;
  static constexpr unsigned kSubnormalsAreZero = 0x40;
  const unsigned saved_ = _mm_getcsr();
#endif
};

// The cores that the threads of one call are on.
//
// Linux can wake a thread on the core of the one that woke it, and leave both there for seconds while another core is
// idle. Seen in virtual machines, this halves the speed on two cores.
class Cores {
#ifdef CPU_COUNT
 public:
  // If an earlier thread has this one's core, moves it to another that it may use. It is not pinned there.
  void claim() {
    const std::lock_guard lock(mutex_);
    const int core = sched_getcpu();
    if (core < 0) return;
    if (CPU_ISSET(core, &taken_)) leave_taken_cores();
    CPU_SET(sched_getcpu(), &taken_);
  }

 private:
  void leave_taken_cores() const {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return;
    cpu_set_t free;
    CPU_AND(&free, &allowed, &taken_);
    CPU_XOR(&free, &allowed, &free);
    if (CPU_COUNT(&free) && sched_setaffinity(0, sizeof free, &free) == 0) {
      sched_setaffinity(0, sizeof allowed, &allowed);
    }
  }

  std::mutex mutex_;
  cpu_set_t taken_{};
#else
 public:
  void claim() {}
#endif
};

// Calls task(0), ..., task(threads - 1) at once, the first on this thread. An exception in any is thrown from here.
inline void in_parallel(size_t threads, const std::function<void(size_t)>& task) {
  Cores cores;
  if (threads > 1) cores.claim();
  const auto run = [&](size_t thread) {
    if (thread > 0) cores.claim();
    [[maybe_unused]] const FlushSubnormals flush;
    task(thread);
  };
  std::vector<std::future<void>> others;
  for (size_t thread = 1; thread < threads; ++thread) others.push_back(std::async(std::launch::async, run, thread));
  run(0);
  for (std::future<void>& other : others) other.get();
}

// Cuts items 0..count into runs of about equal cost, one for each thread. Run i is [bounds[i], bounds[i + 1]).
template <class Cost>
std::vector<size_t> balanced_runs(size_t count, size_t threads, Cost cost) {
  size_t total = 0;
  for (size_t item = 0; item < count; ++item) total += cost(item);
  std::vector<size_t> bounds{0};
  size_t so_far = 0;
  for (size_t item = 0; item < count && bounds.size() < threads; ++item) {
    so_far += cost(item);
    if (so_far * threads >= total * bounds.size()) bounds.push_back(item + 1);
  }
  bounds.resize(threads + 1, count);
  return bounds;
}

}  // namespace jcrf
