// Work on sequences that lie end to end. Sequence i has the tokens [bounds[i], bounds[i + 1]).
#pragma once

#include <sched.h>

#include <algorithm>
#include <thread>

#include "threads.h"

namespace jcrf {

using Bounds = std::vector<size_t>;

// The cores that this process may run on.
inline size_t count_cores() {
#ifdef CPU_COUNT
  if (cpu_set_t cores; sched_getaffinity(0, sizeof cores, &cores) == 0) return size_t(CPU_COUNT(&cores));
#endif
  return std::max(std::thread::hardware_concurrency(), 1u);
}

// Calls work(begin, end) for ranges that cover the sequences: at once, on several threads, where the tokens are many.
template <class Work>
void in_ranges(const Bounds& bounds, Work work) {
  constexpr size_t kTokensAThread = 8192;  // milliseconds of work, beside which a thread's start does not show
  const size_t worthwhile = bounds.back() / kTokensAThread;
  const size_t threads = worthwhile > 1 ? std::min(worthwhile, count_cores()) : 1;
  const auto ranges = balanced_runs(bounds.size() - 1, threads, [&](size_t i) { return bounds[i + 1] - bounds[i]; });
  in_parallel(threads, [&](size_t thread) { work(ranges[thread], ranges[thread + 1]); });
}

// Calls visit(workspace, sequence) for each sequence that has tokens. Each thread has a workspace of its own.
template <class Workspace, class Visit>
void for_each_sequence(const Bounds& bounds, Visit visit) {
  in_ranges(bounds, [&](size_t begin, size_t end) {
    Workspace workspace;
    for (size_t i = begin; i < end; ++i) {
      if (bounds[i] < bounds[i + 1]) visit(workspace, i);
    }
  });
}

}  // namespace jcrf
