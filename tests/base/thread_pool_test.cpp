#include "base/thread_pool.h"

#include <atomic>
#include <chrono>
#include <ctime>
#include <latch>
#include <thread>

#include "support/support.h"

namespace kiln::test {
namespace {

void expect_each_task_runs_once(ThreadPool& pool, int64_t count) {
  std::vector<int> runs(count);
  pool.for_each(count,
                [&](int64_t task, int thread) { runs[task] += thread >= 0 && thread < pool.size() ? 1 : 9; });
  ASSERT_EQ(runs, std::vector<int>(count, 1));
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (const int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int count = 0; count < 200; ++count) expect_each_task_runs_once(pool, count);
  }
}

TEST(ThreadPool, WakesAllItsThreadsFromSleep) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::latch together(3);
  std::vector<int> tasks_by_thread(3);
  pool.for_each(3, [&](int64_t, int thread) {
    ++tasks_by_thread[thread];
    together.arrive_and_wait();
  });
  EXPECT_EQ(tasks_by_thread, (std::vector{1, 1, 1}));
}

TEST(ThreadPool, OthersTakeTheShareOfAThreadThatIsHeldUp) {
  constexpr int kTasks = 100;
  for (const int slow_task : {0, 37, kTasks / 2, kTasks - 1}) {
    ThreadPool pool(4);
    std::latch others_done(kTasks - 1);
    std::atomic<int> runs = 0;
    pool.for_each(kTasks, [&](int64_t task, int) {
      ++runs;
      task == slow_task ? others_done.wait() : others_done.count_down();
    });
    EXPECT_EQ(runs, kTasks);
  }
}

TEST(ThreadPool, LoopsDoNotMixOnMoreThreadsThanCores) {
  ThreadPool pool(16);
  for (int loop = 0; loop < 300; ++loop) {
    std::vector<int> marks(2 + loop % 41, -1);
    pool.for_each(std::ssize(marks), [&](int64_t task, int) {
      if ((task + loop) % 7 == 0) std::this_thread::yield();
      marks[task] += loop + 1;
    });
    ASSERT_EQ(marks, std::vector(marks.size(), loop));
  }
}

TEST(ThreadPool, TakesNoProcessorTimeWhileItWaits) {
  constexpr std::chrono::milliseconds kPause(100);
  const auto milliseconds_used_by = [](const auto& action) {
    const std::clock_t start = std::clock();
    action();
    return 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  };
  ThreadPool pool(3);
  expect_each_task_runs_once(pool, 100);
  EXPECT_LT(milliseconds_used_by([&] { std::this_thread::sleep_for(kPause); }), 25);
  // Nor does the caller, for a worker's long task.
  std::latch together(3);
  const auto body = [&](int64_t, int thread) {
    together.arrive_and_wait();
    if (thread == 2) std::this_thread::sleep_for(kPause);
  };
  EXPECT_LT(milliseconds_used_by([&] { pool.for_each(3, body); }), 25);
}

TEST(ThreadPool, PassesOnAnErrorAndGoesOn) {
  ThreadPool pool(3);
  const auto body = [](int64_t task, int) {
    if (task == 77) fail("task {} broke", task);
  };
  EXPECT_TRUE(fails_with([&] { pool.for_each(100, body); }, "task 77 broke"));
  expect_each_task_runs_once(pool, 100);
}

TEST(ThreadPool, ChecksItsSize) {
  EXPECT_EQ(ThreadPool().size(), available_cores());
  EXPECT_TRUE(fails_with([] { ThreadPool(-1); }, "not -1", Fault::kCaller));
}

}  // namespace
}  // namespace kiln::test
