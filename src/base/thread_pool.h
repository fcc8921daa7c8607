#pragma once

#include <cstdint>
#include <memory>

#include "base/cores.h"

namespace kiln {

/// Runs the iterations of a loop on a fixed set of threads, the caller's among them. Workers spin for a
/// moment between loops, so that the layers of a network follow each other quickly, and then sleep.
class ThreadPool {
 public:
  /// 0 threads means available_cores().
  explicit ThreadPool(int threads = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return size_; }

  /// Calls body(task, thread) for each task in [0, count), and rethrows the first exception. Each thread
  /// starts on its own contiguous share, which keeps its data in its cache from loop to loop, and then takes
  /// the back half of what another has left. One loop at a time; allocates nothing.
  template <class Body>
  void for_each(int64_t count, const Body& body) {
    run(count, &body, [](const void* erased, int64_t task, int thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    });
  }

 private:
  using Call = void (*)(const void* body, int64_t task, int thread);
  class Team;

  void run(int64_t count, const void* body, Call call);

  int size_;
  /// Null for one thread.
  std::unique_ptr<Team> team_;
};

}  // namespace kiln
