#include "base/thread_pool.h"

#include <atomic>
#include <exception>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/doorbell.h"
#include "base/error.h"

namespace kiln {
namespace {

constexpr int kMaxThreads = 1024;
/// Processors fetch cache lines in pairs.
constexpr size_t kNoFalseSharing = 128;

struct alignas(uint64_t) Tasks {
  uint32_t first = 0;
  uint32_t end = 0;

  bool empty() const { return first == end; }
};

/// Tasks that nobody has begun. Their owner takes them from the front, and others from the back.
class Backlog {
 public:
  bool empty() const { return tasks_.load(std::memory_order_relaxed).empty(); }
  /// Only while it is empty.
  void fill(Tasks tasks) { tasks_.store(tasks, std::memory_order_release); }

  Tasks take_first() {
    Tasks seen = tasks_.load(std::memory_order_relaxed);
    while (!seen.empty()) {
      if (replace(seen, {seen.first + 1, seen.end})) return {seen.first, seen.first + 1};
    }
    return {};
  }

  Tasks take_back_half() {
    Tasks seen = tasks_.load(std::memory_order_relaxed);
    while (!seen.empty()) {
      const uint32_t middle = seen.first + (seen.end - seen.first) / 2;
      if (replace(seen, {seen.first, middle})) return {middle, seen.end};
    }
    return {};
  }

 private:
  bool replace(Tasks& seen, Tasks rest) {
    return tasks_.compare_exchange_weak(seen, rest, std::memory_order_acquire, std::memory_order_relaxed);
  }

  std::atomic<Tasks> tasks_;
};

int checked_thread_count(int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    fail(Fault::kCaller, "the number of threads must be from 0 to {}, not {}", kMaxThreads, threads);
  }
  return threads > 0 ? threads : available_cores();
}

}  // namespace

/// A loop ends when its tasks are done, whoever did them, so a worker that is asleep or has no core is not
/// waited for. Nothing is written by all threads: each has one cache line, on which it gets its tasks and
/// reports them done.
class ThreadPool::Team {
 public:
  explicit Team(int threads) : desks_(threads) {
    try {
      for (int thread = 1; thread < threads; ++thread)
        workers_.emplace_back([this, thread] { serve(thread); });
    } catch (const std::system_error& error) {
      stop();
      fail(Fault::kSystem, "cannot start {} threads: {}", threads, error.what());
    }
  }
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  ~Team() { stop(); }

  void run(int64_t count, const void* body, Call call) {
    KILN_CHECK(count <= UINT32_MAX);
    loop_.body = body;
    loop_.call = call;
    loop_.tasks_so_far += count;
    const auto start_of = [&](int thread) {
      return static_cast<uint32_t>((count * thread + size() - 1) / size());
    };
    for (int thread = 0; thread < size(); ++thread)
      desks_[thread].share.fill({start_of(thread), start_of(thread + 1)});
    work_arrived_.ring();

    work(0);
    work_ended_.await([&] { return tasks_done() == loop_.tasks_so_far; });
    if (loop_.has_failed) {
      loop_.has_failed = false;
      std::rethrow_exception(std::exchange(error_, nullptr));
    }
  }

 private:
  struct alignas(kNoFalseSharing) Desk {
    /// Filled by the caller.
    Backlog share;
    /// Filled by the desk's thread, which may be stealing from a loop before its own share has come.
    Backlog stolen;
    /// In all loops.
    std::atomic<uint64_t> tasks_done = 0;
  };

  /// A worker may read `body` and `call` while it holds a task, since the loop cannot end before that.
  struct alignas(kNoFalseSharing) Loop {
    const void* body = nullptr;
    Call call = nullptr;
    uint64_t tasks_so_far = 0;
    std::atomic<bool> has_failed = false;
  };

  int size() const { return static_cast<int>(desks_.size()); }

  uint64_t tasks_done() const {
    uint64_t sum = 0;
    for (const Desk& desk : desks_) sum += desk.tasks_done.load(std::memory_order_acquire);
    return sum;
  }

  void stop() {
    is_stopping_ = true;
    work_arrived_.ring();
    for (std::thread& worker : workers_) worker.join();
  }

  void serve(int thread) {
    while (!is_stopping_) {
      work_arrived_.await([&] { return !desks_[thread].share.empty() || is_stopping_; });
      __builtin_prefetch(&loop_);
      work(thread);
    }
  }

  /// Returns when all tasks have been begun.
  void work(int thread) {
    Desk& desk = desks_[thread];
    do {
      uint64_t done = 0;
      for (Backlog* backlog : {&desk.share, &desk.stolen}) {
        for (Tasks next = backlog->take_first(); !next.empty(); next = backlog->take_first(), ++done)
          perform(next.first, thread);
      }
      desk.tasks_done.store(desk.tasks_done.load(std::memory_order_relaxed) + done,
                            std::memory_order_release);
      if (thread != 0) work_ended_.ring();
    } while (steal(thread));
  }

  /// Whether it is worth looking at one's own desk again. A look at an empty one writes nothing.
  bool steal(int thread) {
    Desk& own = desks_[thread];
    for (int distance = 1; distance < size(); ++distance) {
      Desk& other = desks_[thread + distance - (thread + distance < size() ? 0 : size())];
      for (Backlog* backlog : {&other.share, &other.stolen}) {
        if (backlog->empty()) continue;
        if (!own.share.empty()) return true;  // The next loop has begun.
        own.stolen.fill(backlog->take_back_half());
        return true;
      }
    }
    return false;
  }

  void perform(int64_t task, int thread) {
    if (loop_.has_failed.load(std::memory_order_relaxed)) return;
    try {
      loop_.call(loop_.body, task, thread);
    } catch (...) {
      if (!loop_.has_failed.exchange(true)) error_ = std::current_exception();
    }
  }

  std::vector<Desk> desks_;
  std::vector<std::thread> workers_;
  std::exception_ptr error_;
  std::atomic<bool> is_stopping_ = false;
  Loop loop_;
  alignas(kNoFalseSharing) Doorbell work_arrived_;
  alignas(kNoFalseSharing) Doorbell work_ended_;
};

ThreadPool::ThreadPool(int threads)
    : size_(checked_thread_count(threads)), team_(size_ > 1 ? std::make_unique<Team>(size_) : nullptr) {}

ThreadPool::~ThreadPool() = default;

void ThreadPool::run(int64_t count, const void* body, Call call) {
  if (count > 1 && team_) return team_->run(count, body, call);
  for (int64_t task = 0; task < count; ++task) call(body, task, 0);
}

}  // namespace kiln
