// Shares tasks among XLA's own threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <new>

#include "qlayers/kernels/vectors.h"
#include "xla/ffi/api/ffi.h"

namespace qlayers {

namespace ffi = xla::ffi;

inline std::atomic<int> calls = 0;  // of handlers in this library

// Hands out the numbers of tasks, each once.
class Tasks {
 public:
  explicit Tasks(Index count) : count_(count) {}

  template <class Run>
  void Each(Run run) {
    for (Index task = next_++; task < count_; task = next_++) run(task);
  }

  // A thread that comes late may outlive `work`, and so must not touch it.
  void Join(const std::function<void(Tasks&)>* work) {
    std::unique_lock lock(mutex_);
    if (next_ >= count_) return;
    ++working_;
    lock.unlock();
    try {
      (*work)(*this);
    } catch (const std::bad_alloc&) {
      out_of_memory_ = true;
      next_ = count_;
    }
    lock.lock();
    if (--working_ == 0) idle_.notify_one();
  }

  ffi::Error Finish() {
    std::unique_lock lock(mutex_);
    // The plain `wait` would need a newer libstdc++ than many conda environments have.
    while (working_ > 0) idle_.wait_for(lock, std::chrono::seconds(1));
    if (!out_of_memory_) return ffi::Error::Success();
    return {ffi::ErrorCode::kResourceExhausted, "out of memory in a kernel of qlayers-crf"};
  }

 private:
  const Index count_;
  std::atomic<Index> next_ = 0;
  std::atomic<bool> out_of_memory_ = false;
  int working_ = 0;
  std::mutex mutex_;
  std::condition_variable idle_;
};

// Runs `work` once on each of some threads: it makes its scratch memory, and then takes `Each` of the tasks.
// The caller works too, and waits only for tasks that have begun, so a busy pool cannot block it.
// No task reads what another writes, so results do not depend on the number of threads.
inline ffi::Error InParallel(ffi::ThreadPool& pool, Index count, Index numbers_a_task,
                             const std::function<void(Tasks&)>& work) {
  constexpr Index kNumbersWorthAThread = 1 << 15;
  ++calls;
  const auto tasks = std::make_shared<Tasks>(count);
  const Index threads = std::min({pool.num_threads(), count, PiecesFor(count * numbers_a_task, kNumbersWorthAThread)});
  for (Index helper = 1; helper < threads; ++helper) {
    pool.Schedule([tasks, shared = &work] { tasks->Join(shared); });
  }
  tasks->Join(&work);
  return tasks->Finish();
}

}  // namespace qlayers
