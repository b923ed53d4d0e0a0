// Work on XLA's threads, for a JAX operation. A new thread could wait milliseconds for a core while those spin.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>

#include "threads.h"
#include "xla/ffi/api/ffi.h"

namespace jcrf {

class Pool {
 public:
  using Task = std::function<void(size_t)>;

  explicit Pool(xla::ffi::ThreadPool threads) : threads_(threads) {}

  // Calls task(0), ..., task(count - 1), on several threads. An exception in any is thrown from here.
  // This thread takes every task that no other has begun, so a busy pool cannot make it wait for ever.
  void run(size_t count, const Task& task) {
    const auto queue = std::make_shared<Queue>(count, task);
    const int64_t threads = std::min(int64_t(count), threads_.num_threads());
    if (threads > 1) queue->cores.claim();
    for (int64_t other = 1; other < threads; ++other) {
      threads_.Schedule([queue] {
        queue->cores.claim();
        queue->work();
      });
    }
    queue->work();
    queue->wait();
  }

 private:
  // A thread may start after `run` has returned. It then finds no task left, and touches nothing but the queue.
  class Queue {
   public:
    Queue(size_t count, const Task& task) : count_(count), task_(task) {}

    void work() {
      [[maybe_unused]] const FlushSubnormals flush;
      for (size_t number = next_++; number < count_; number = next_++) {
        std::exception_ptr error;
        try {
          task_(number);
        } catch (...) {
          error = std::current_exception();
        }
        const std::lock_guard lock(mutex_);
        if (error) error_ = error;
        if (++finished_ == count_) all_finished_.notify_one();
      }
    }

    void wait() {
      std::unique_lock lock(mutex_);
      all_finished_.wait(lock, [&] { return finished_ == count_; });
      if (error_) std::rethrow_exception(error_);
    }

    Cores cores;

   private:
    const size_t count_;
    const Task& task_;
    std::atomic<size_t> next_{0};
    std::mutex mutex_;  // guards what follows
    std::condition_variable all_finished_;
    size_t finished_ = 0;
    std::exception_ptr error_;
  };

  xla::ffi::ThreadPool threads_;
};

}  // namespace jcrf
