#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

namespace kiln {

/// The cores that this process may use, by its affinity mask and its cgroup's quota.
int available_cores();

/// Runs the iterations of a loop on a fixed set of threads, the caller's among them. Workers spin for a
/// moment between loops, so that the layers of a network follow each other quickly, and then sleep.
class ThreadPool {
 public:
  /// 0 threads means available_cores().
  explicit ThreadPool(int threads = 0);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  /// Calls body(task, thread) for each task in [0, count), and rethrows the first exception. Each thread
  /// starts on its own contiguous share, which keeps its data in its cache from loop to loop, and then helps
  /// the others. One loop at a time; allocates nothing.
  template <class Body>
  void for_each(int64_t count, const Body& body) {
    run(count, &body, [](const void* erased, int64_t task, int thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    });
  }

 private:
  using Call = void (*)(const void* body, int64_t task, int thread);

  struct alignas(64) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void run(int64_t count, const void* body, Call call);
  void serve(int thread);
  void take_tasks(int thread);
  void stop();

  std::vector<Share> shares_;
  std::vector<std::thread> workers_;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  std::exception_ptr error_;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> stopping_ = false;
  alignas(64) std::atomic<uint32_t> loops_started_ = 0;
  /// The number of workers in the loop, and a bit that says whether more may join it.
  alignas(64) std::atomic<uint32_t> gate_ = 0;
};

}  // namespace kiln
