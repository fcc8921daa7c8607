#include "vision/streams/object_schedule.h"

#include <gtest/gtest.h>

#include <cmath>

namespace kiln {
namespace {

using Numbers = std::vector<int>;

Numbers crop(const Box& box, int width = 100, int height = 60) {
  const std::optional<Rectangle> found = crop_of(box, width, height);
  return found ? Numbers{found->x, found->y, found->width, found->height} : Numbers{};
}

KnownObject square(int id, float side, std::optional<uint64_t> track = {}) {
  return {.id = id, .box = {0, 0, side, side}, .track_id = track};
}

/// The ids of the objects that the network is to see.
Numbers inferred(ObjectSchedule& schedule, const std::vector<KnownObject>& objects, size_t most = SIZE_MAX) {
  Numbers ids;
  for (const ChosenObject& object : schedule.choose(objects, 200, 200, most)) {
    if (object.crop) ids.push_back(object.id);
  }
  return ids;
}

/// Of `count` frames with one unchanging tracked object.
Numbers inferred_frames(ObjectSchedule schedule, int count) {
  Numbers frames;
  for (int frame = 0; frame < count; ++frame) {
    if (!inferred(schedule, {square(1, 20, 7)}).empty()) frames.push_back(frame);
  }
  return frames;
}

TEST(Crop, RoundsTheCornerUpAndTheSizeDownToEven) {
  EXPECT_EQ(crop({11.9F, 4.9F, 33.0F, 24.9F + 0.5F}), (Numbers{12, 4, 20, 20}));
  EXPECT_EQ(crop({10, 5, 13, 7}), (Numbers{10, 6, 2, 2}));
}

TEST(Crop, StaysInsideTheFrame) {
  EXPECT_EQ(crop({-20, -1e30F, 30, 1e30F}), (Numbers{0, 0, 30, 60}));
  EXPECT_EQ(crop({91, 51, 140, 90}, 101, 61), (Numbers{92, 52, 8, 8}));
}

TEST(Crop, OfNoPixelsIsNothing) {
  for (const Box& box : {Box{100, 0, 120, 20}, Box{-9, 0, -1, 20}, Box{4, 4, 5.9F, 20}, Box{30, 30, 10, 10},
                         Box{NAN, 0, 20, 20}, Box{0, 0, 20, NAN}, Box{99, 0, 100, 20}}) {
    EXPECT_EQ(crop(box), Numbers{});
  }
}

TEST(ObjectSchedule, TakesOnlyTheNamedSourceAndClasses) {
  ObjectSchedule schedule({.source_id = 1, .source_classes = {0, 2}}, NetworkType::kClassifier);
  const Box box = {0, 0, 20, 20};
  EXPECT_EQ(
      inferred(schedule, {{1, 1, 0, box}, {2, 1, 1, box}, {3, 2, 0, box}, {4, {}, 0, box}, {5, 1, 2, box}}),
      (Numbers{1, 5}));
}

TEST(ObjectSchedule, SizeLimitsIncludeTheirEnds) {
  const std::vector<KnownObject> objects = {square(1, 9.5F), square(2, 10), square(3, 40), square(4, 40.5F)};
  for (const ScheduleSettings& settings : {ScheduleSettings{.min_width = 10, .max_height = 40},
                                           ScheduleSettings{.min_height = 10, .max_width = 40}}) {
    ObjectSchedule schedule(settings, NetworkType::kClassifier);
    EXPECT_EQ(inferred(schedule, objects), (Numbers{2, 3}));
  }
}

TEST(ObjectSchedule, AClassifierLooksAgainAtAFifthMoreAreaThanItLastSaw) {
  ObjectSchedule schedule({}, NetworkType::kClassifier);
  EXPECT_EQ(inferred(schedule, {square(1, 100, 7), square(2, 100)}), (Numbers{1, 2}));
  EXPECT_EQ(inferred(schedule, {square(1, 109, 7), square(2, 100)}), Numbers{2});
  EXPECT_EQ(inferred(schedule, {square(1, 110, 7)}), Numbers{1});
  EXPECT_EQ(inferred(schedule, {square(1, 120, 7), square(2, 120, 8)}), Numbers{2});
}

TEST(ObjectSchedule, TheIntervalCountsFramesInBetween) {
  EXPECT_EQ(inferred_frames({{}, NetworkType::kClassifier}, 7), Numbers{0});
  EXPECT_EQ(inferred_frames({{.reinfer_interval = 2}, NetworkType::kClassifier}, 7), (Numbers{0, 3, 6}));
  EXPECT_EQ(inferred_frames({{}, NetworkType::kDetector}, 3), (Numbers{0, 1, 2}));
  EXPECT_EQ(inferred_frames({{.reinfer_interval = 2}, NetworkType::kDetector}, 7), (Numbers{0, 3, 6}));
  EXPECT_EQ(inferred_frames({{.reinfer_interval = 2}, NetworkType::kSegmentation}, 3), (Numbers{0, 1, 2}));
}

TEST(ObjectSchedule, ForgetsOnlyTracksThatAreLongGone) {
  ObjectSchedule schedule({}, NetworkType::kClassifier);
  const std::vector<KnownObject> both = {square(1, 20, 7), square(2, 20, 8)};
  EXPECT_EQ(inferred(schedule, both), (Numbers{1, 2}));
  for (int frame = 0; frame < 1800; ++frame) ASSERT_EQ(inferred(schedule, {both[0]}), Numbers{});
  EXPECT_EQ(inferred(schedule, both), Numbers{2});
}

TEST(ObjectSchedule, AsyncModePutsOffOnlyTrackedObjectsThatHaveNoRoom) {
  ObjectSchedule schedule({.is_async = true}, NetworkType::kClassifier);
  const std::vector<KnownObject> objects = {square(1, 20), square(2, 20, 7), square(3, 20, 8)};
  EXPECT_EQ(inferred(schedule, objects, 1), (Numbers{1, 2}));
  EXPECT_EQ(inferred(schedule, objects, 1), (Numbers{1, 3}));
  EXPECT_FALSE(ObjectSchedule({.is_async = true}, NetworkType::kDetector).is_async());
}

}  // namespace
}  // namespace kiln
