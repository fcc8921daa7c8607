// Waiting for what is usually a moment away, and sometimes far off.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <thread>

namespace kiln {

/// Lets threads wait for a condition on atomics. Ringing costs a system call only if one of them has fallen
/// asleep since the last ring; libstdc++'s notify_all() makes one whenever a thread sleeps on any address of
/// the same hash.
class Doorbell {
 public:
  template <class Condition>
  void await(const Condition& is_met) {
    while (!spin_until(is_met)) {
      const uint32_t state = state_.fetch_or(kHasSleepers) | kHasSleepers;
      // With the fence in ring(): either this thread sees the condition, or the other sees the sleeper.
      std::atomic_thread_fence(std::memory_order_seq_cst);
      if (!is_met()) ::syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, state, nullptr);
    }
  }

  /// After a change that may meet a condition.
  void ring() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if ((state_.load(std::memory_order_relaxed) & kHasSleepers) == 0) return;
    ++state_;
    ::syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT_MAX);
  }

 private:
  static constexpr uint32_t kHasSleepers = 1;
  /// A waiting thread spins; then also offers its core, to a decoder or to the thread that it waits for; then
  /// sleeps, from which it takes some 30 microseconds to wake.
  static constexpr std::chrono::microseconds kYieldAfter{20};
  static constexpr std::chrono::microseconds kSleepAfter{500};

  static void relax() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }

  template <class Condition>
  static bool spin_until(const Condition& is_met) {
    constexpr int kLooksBetweenClocks = 64;
    if (is_met()) return true;
    const auto start = std::chrono::steady_clock::now();
    while (true) {
      for (int i = 0; i < kLooksBetweenClocks; ++i) {
        if (is_met()) return true;
        relax();
      }
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited > kSleepAfter) return false;
      if (waited > kYieldAfter) std::this_thread::yield();
    }
  }

  /// Adding 1 clears kHasSleepers, and makes a value that no sleeper waits on.
  std::atomic<uint32_t> state_ = 0;
};

}  // namespace kiln
