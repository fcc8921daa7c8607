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
constexpr std::chrono::microseconds kSpinTime(200);

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// Waits until `value` is no longer `old`, and returns what it has become.
uint32_t await_change(const std::atomic<uint32_t>& value, uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (true) {
    for (int i = 0; i < 64; ++i) {
      if (const uint32_t now = value.load(std::memory_order_acquire); now != old) return now;
      relax();
    }
    if (std::chrono::steady_clock::now() > deadline) value.wait(old, std::memory_order_acquire);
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
  busy_workers_.store(workers_.size(), std::memory_order_relaxed);
  ++loops_started_;
  loops_started_.notify_all();

  take_tasks(0);
  for (uint32_t busy = busy_workers_.load(); busy != 0;) busy = await_change(busy_workers_, busy);
  if (failed_.exchange(false)) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::serve(int thread) {
  for (uint32_t seen = 0;;) {
    seen = await_change(loops_started_, seen);
    if (stopping_) return;
    take_tasks(thread);
    if (--busy_workers_ == 0) busy_workers_.notify_one();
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
