#include <future>
#include <numeric>

#include "support/support.h"
#include "vision/streams/fakes.h"

namespace kiln::test {
namespace {

using Ticket = std::unique_ptr<Batcher::Ticket>;
using Names = std::vector<int>;

Ticket submit(Batcher::Lane& lane, const Names& names, Batcher::Clock::duration timeout = kForever) {
  static const std::array<uint8_t, 256> ramp = [] {
    std::array<uint8_t, 256> bytes;
    std::iota(bytes.begin(), bytes.end(), 0);
    return bytes;
  }();
  std::vector<FrameJob> jobs;
  for (const int name : names) jobs.push_back({{.planes = {Frame::Plane{ramp.data()}}}, {.x = name}});
  return lane.submit(std::move(jobs), timeout);
}

Names answers(const Ticket& ticket) {
  const std::vector<SampleOutputs> outputs = ticket->wait().value();
  Names names;
  for (const SampleOutputs& sample : outputs) names.push_back(name_in(sample));
  return names;
}

class BatcherTest : public ::testing::Test {
 protected:
  /// Runs job 0 for each lane, which leaves them all active.
  void activate(std::initializer_list<Batcher::Lane*> lanes) {
    device_.hold();
    Batcher::Lane opener(batcher_);
    const Ticket opening = submit(opener, {0}, {});
    opener.rest();
    ASSERT_TRUE(device_.sees_started(1));
    std::vector<Ticket> tickets;
    for (Batcher::Lane* lane : lanes) tickets.push_back(submit(*lane, {0}));
    device_.release();
    for (const Ticket& ticket : tickets) answers(ticket);
  }

  FakeDevice device_;
  std::shared_ptr<Batcher> batcher_ = device_.create_batcher(4);
  Batcher::Lane a_{batcher_};
  Batcher::Lane b_{batcher_};
  Batcher::Lane c_{batcher_};
};

TEST_F(BatcherTest, StreamsThatNeverSentAnythingAreNotWaitedFor) {
  EXPECT_EQ(answers(submit(a_, {1})), Names{1});
  EXPECT_EQ(answers(submit(a_, {2})), Names{2});
}

TEST_F(BatcherTest, LeavesOnceEveryActiveStreamIsIn) {
  activate({&a_, &b_, &c_});
  const Ticket first = submit(a_, {1});
  const Ticket second = submit(b_, {2});
  EXPECT_FALSE(device_.sees_started(3, kMoment));
  EXPECT_EQ(answers(submit(c_, {3})), Names{3});
  EXPECT_EQ(device_.batches().back(), (Names{1, 2, 3}));
  EXPECT_EQ(answers(first), Names{1});
  EXPECT_EQ(answers(second), Names{2});
}

TEST_F(BatcherTest, AFullBatchWaitsForNobody) {
  activate({&a_, &b_});
  EXPECT_EQ(answers(submit(a_, {1, 2, 3, 4})), (Names{1, 2, 3, 4}));
}

TEST_F(BatcherTest, AStalledStreamCostsOneTimeoutAndMayComeBack) {
  activate({&a_, &b_});
  const auto start = Batcher::Clock::now();
  answers(submit(a_, {1}, kMoment));
  EXPECT_GE(Batcher::Clock::now() - start, kMoment);
  for (int name = 2; name < 6; ++name) answers(submit(a_, {name}, kForever));

  const Ticket returning = submit(b_, {6});
  answers(submit(a_, {7}));
  EXPECT_EQ(device_.batches().back(), (Names{6, 7}));
}

TEST_F(BatcherTest, TheShortestTimeoutDecides) {
  activate({&a_, &b_, &c_});
  const Ticket patient = submit(a_, {1});
  EXPECT_FALSE(device_.sees_started(3, kMoment));
  answers(submit(b_, {2}, kMoment));
  EXPECT_EQ(device_.batches().back(), (Names{1, 2}));
}

TEST_F(BatcherTest, AStreamThatRestsOrLeavesReleasesTheBatch) {
  auto leaver = std::make_unique<Batcher::Lane>(batcher_);
  activate({&a_, &b_, leaver.get()});
  const Ticket ticket = submit(a_, {1});
  b_.rest();
  EXPECT_FALSE(device_.sees_started(3, kMoment));
  leaver.reset();
  EXPECT_EQ(answers(ticket), Names{1});
  EXPECT_EQ(batcher_->stats().streams, 3);
}

TEST_F(BatcherTest, ALoneStreamFillsBatchesWithTheFramesThatWait) {
  device_.hold();
  std::vector<Ticket> tickets;
  tickets.push_back(submit(a_, {0}));
  ASSERT_TRUE(device_.sees_started(1));
  for (int name = 1; name < 10; ++name) tickets.push_back(submit(a_, {name}));
  device_.release();
  answers(tickets.back());
  EXPECT_EQ(device_.batches(), (Batches{{0}, {1, 2, 3, 4}, {5, 6, 7, 8}, {9}}));
  const BatcherStats stats = batcher_->stats();
  EXPECT_EQ(std::tie(stats.batches, stats.samples, stats.largest_batch), std::make_tuple(4, 10, 4));
}

TEST_F(BatcherTest, ACrowdedStreamDoesNotStarveTheOthers) {
  device_.hold();
  const Ticket crowd = submit(a_, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10});
  ASSERT_TRUE(device_.sees_started(1));
  const Ticket second = submit(b_, {20});
  const Ticket third = submit(c_, {30});
  device_.release();
  EXPECT_EQ(answers(crowd), (Names{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}));
  EXPECT_EQ(device_.batches(), (Batches{{1, 2, 3, 4}, {5, 20, 30, 6}, {7, 8, 9, 10}}));
}

TEST_F(BatcherTest, AnErrorReachesEveryStreamOfItsBatchAndNoLaterOne) {
  activate({&a_, &b_});
  const Ticket innocent = submit(a_, {1});
  const Ticket guilty = submit(b_, {FakeDevice::kPoison});
  EXPECT_TRUE(fails_with([&] { innocent->wait(); }, "the device is lost", Fault::kSystem));
  EXPECT_TRUE(fails_with([&] { guilty->wait(); }, "the device is lost", Fault::kSystem));
  EXPECT_EQ(answers(submit(a_, {2}, {})), Names{2});
}

TEST_F(BatcherTest, CancellingWithdrawsWhatWaitsAndOutlastsWhatIsBeingRead) {
  device_.hold();
  Ticket ticket = submit(a_, {1, 2, 3, 4, 5, 6});
  ASSERT_TRUE(device_.sees_started(1));
  ticket->cancel();
  EXPECT_FALSE(ticket->wait().has_value());
  std::future<void> destroyed = std::async(std::launch::async, [&] { ticket.reset(); });
  EXPECT_EQ(destroyed.wait_for(kMoment), std::future_status::timeout);
  device_.release();
  destroyed.get();
  answers(submit(a_, {7}));
  EXPECT_EQ(device_.batches(), (Batches{{1, 2, 3, 4}, {7}}));
}

TEST(TwoRunners, TheSecondOverlapsWithAFullBatchButLetsAPartialOneFill) {
  FakeDevice device;
  Batcher::Lane lane(device.create_batcher(3, 2));
  device.hold();
  const Ticket first = submit(lane, {1});
  ASSERT_TRUE(device.sees_started(1));
  const Ticket second = submit(lane, {2, 3});
  EXPECT_FALSE(device.sees_started(2, kMoment));
  const Ticket third = submit(lane, {4});
  EXPECT_TRUE(device.sees_started(2));
  device.release();
  EXPECT_EQ(answers(second), (Names{2, 3}));
  EXPECT_EQ(answers(third), Names{4});
}

TEST(TwoRunners, AHundredStreamsEachGetTheirOwnAnswers) {
  FakeDevice device;
  const std::shared_ptr<Batcher> batcher = device.create_batcher(16, 2);
  std::vector<std::jthread> streams;
  for (int stream = 0; stream < 100; ++stream) {
    streams.emplace_back([&batcher, stream] {
      Batcher::Lane lane(batcher);
      for (int frame = 0; frame < 20; ++frame) {
        const Names names = {stream, 100 + frame};
        const Ticket ticket = submit(lane, names, std::chrono::milliseconds(2));
        if ((stream + frame) % 7 == 0) continue;  // Given up, at whatever stage it is.
        EXPECT_EQ(answers(ticket), names);
      }
    });
  }
  streams.clear();
  EXPECT_EQ(batcher->stats().streams, 0);
  EXPECT_LE(batcher->stats().largest_batch, 16);
}

}  // namespace
}  // namespace kiln::test
