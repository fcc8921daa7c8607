#include "base/thread_pool.h"

#include <chrono>
#include <latch>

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
