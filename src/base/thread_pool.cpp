#include "base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/shape.h"

namespace kiln {
namespace {

constexpr int kMaxThreads = 1024;
/// A waiting thread spins; then also offers its core, in case the thread that it waits for needs it; then
/// sleeps.
constexpr std::chrono::microseconds kYieldAfter(20);
constexpr std::chrono::microseconds kSleepAfter(500);
constexpr uint32_t kGateOpen = 1U << 31;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Waits until `value` is no longer `old`, and returns what it has become.
uint32_t await_change(const std::atomic<uint32_t>& value, uint32_t old) {
  const auto start = std::chrono::steady_clock::now();
  while (true) {
    for (int i = 0; i < 64; ++i) {
      if (const uint32_t now = value.load(std::memory_order_acquire); now != old) return now;
      relax();
    }
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > kSleepAfter) {
      value.wait(old, std::memory_order_acquire);
    } else if (waited > kYieldAfter) {
      std::this_thread::yield();
    }
  }
}

int checked_thread_count(int threads) {
  if (threads < 0 || threads > kMaxThreads) {
    fail(Fault::kCaller, "the number of threads must be from 0 to {}, not {}", kMaxThreads, threads);
  }
  return threads > 0 ? threads : available_cores();
}

}  // namespace

int available_cores() {
  cpu_set_t allowed;
  int64_t cores = std::thread::hardware_concurrency();
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) cores = CPU_COUNT(&allowed);
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period && period > 0) {
    cores = std::min(cores, ceil_div(quota, period));
  }
  return static_cast<int>(std::clamp<int64_t>(cores, 1, kMaxThreads));
}

ThreadPool::ThreadPool(int threads) : shares_(checked_thread_count(threads)) {
  try {
    for (int thread = 1; thread < size(); ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail(Fault::kSystem, "cannot start {} threads: {}", size(), error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  ++loops_started_;
  loops_started_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::run(int64_t count, const void* body, Call call) {
  if (count <= 1 || workers_.empty()) {
    for (int64_t task = 0; task < count; ++task) call(body, task, 0);
    return;
  }
  body_ = body;
  call_ = call;
  for (int thread = 0; thread < size(); ++thread) {
    shares_[thread].next.store(count * thread / size(), std::memory_order_relaxed);
    shares_[thread].end = count * (thread + 1) / size();
  }
  gate_ |= kGateOpen;
  ++loops_started_;
  loops_started_.notify_all();

  take_tasks(0);
  // Every task has been taken, so a worker that is asleep or has no core need not be waited for.
  for (uint32_t inside = gate_ -= kGateOpen; inside != 0;) inside = await_change(gate_, inside);
  if (failed_.exchange(false)) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = 0;;) {
    seen = await_change(loops_started_, seen);
    if (stopping_) return;
    if ((++gate_ & kGateOpen) != 0) take_tasks(thread);
    if (--gate_ == 0) gate_.notify_one();
  }
}

void ThreadPool::take_tasks(int thread) {
  try {
    for (int i = 0; i < size(); ++i) {
      Share& share = shares_[(thread + i) % size()];
      while (!failed_.load(std::memory_order_relaxed)) {
        const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
        if (task >= share.end) break;
        call_(body_, task, thread);
      }
    }
  } catch (...) {
    if (!failed_.exchange(true)) error_ = std::current_exception();
  }
}

}  // namespace kiln
