#include <malloc.h>

#include <future>

#include "reading.h"

namespace kiln {
namespace {

using test::expect_box;
using test::fails_with;
using test::floats;
using test::read;

ReaderSetup setup_with(const std::string& library, const std::string& function, const Tensor& output,
                       NetworkType type = NetworkType::kDetector) {
  return test::setup_for({output}, {.type = type,
                                    .class_count = 3,
                                    .parser_name = function,
                                    .parser_library = fmt::format("{}/lib{}.so", PARSER_FOLDER, library),
                                    .outputs_instance_masks = true});
}

/// In a row along the top, of which the first lies in the corner.
Tensor row_of_boxes(int count) {
  std::vector<float> rows;
  for (int i = 0; i < count; ++i) rows.insert(rows.end(), {12.0F * i, 0, 10, 20, 0.5F, 0});
  return floats({1, count, 6}, rows);
}

std::vector<FoundObject> find(const ReaderSetup& setup, const Tensor& output) {
  return read(*create_object_reader(setup), {output}).objects;
}

const Tensor kAnyOutput = floats({1, 2}, {0.25F, 0.75F});

// Seven objects of one release take as many bytes as six of another.
TEST(CustomBoxes, EachReleaseIsReadRightAtAnyCount) {
  for (const std::string library : {"parsers_4", "parsers_6", "parsers_9"}) {
    for (const std::string function : {"boxes", "copied_boxes"}) {
      for (int count = 1; count <= 42; ++count) {
        SCOPED_TRACE(fmt::format("{} {} {}", library, function, count));
        const Tensor output = row_of_boxes(count);
        const std::vector<FoundObject> objects = find(setup_with(library, function, output), output);
        ASSERT_EQ(objects.size(), count);
        for (int i = 0; i < count; ++i) expect_box(objects[i].box, {12.0F * i, 0, 12.0F * i + 10, 20});
      }
    }
  }
}

TEST(CustomBoxes, ParserGetsFloatsAndEachClassesThreshold) {
  const Tensor output =
      floats({1, 3, 6}, {1.5F, 2, 3, 4, 0.125F, 1, 9, 9, 5, 5, 0.125F, 2, NAN, 0, 5, 5, 1, 0})
          .converted(DataType::kFloat16);
  ReaderSetup setup = setup_with("parsers_6", "boxes", output);
  setup.settings.classes[1].pre_cluster_threshold = 0.1F;
  const std::vector<FoundObject> objects = find(setup, output);
  ASSERT_EQ(objects.size(), 1);
  expect_box(objects[0].box, {1.5F, 2, 4.5F, 6});
  EXPECT_EQ(objects[0].score, 0.125F);
}

TEST(CustomBoxes, FailuresNameTheParserAndTheCause) {
  const auto fails = [](const std::string& library, const std::string& function, std::string_view part) {
    return fails_with([&] { find(setup_with(library, function, kAnyOutput), kAnyOutput); }, part);
  };
  EXPECT_TRUE(fails("parsers_6", "throws", "libparsers_6.so threw an exception: no such layer"));
  EXPECT_TRUE(fails("parsers_6", "refuses", "could not parse"));
  EXPECT_TRUE(fails("parsers_6", "other_boxes", "8 bytes that are not clearly objects"));
  EXPECT_TRUE(fails("parsers_6", "misspelt", "no function misspelt"));
  EXPECT_TRUE(fails("absent", "boxes", "No such file"));
  EXPECT_TRUE(fails("builder_linked", "nothing", "needs TensorRT"));

  ReaderSetup setup = setup_with("parsers_6", "boxes", kAnyOutput);
  setup.settings.class_count.reset();
  EXPECT_TRUE(fails_with([&] { create_object_reader(setup); }, "num-detected-classes"));
}

TEST(CustomBoxes, WhatOnlyTheBuilderLacksIsAWarning) {
  const test::CapturedLog log;
  EXPECT_TRUE(find(setup_with("builder_unlinked", "nothing", kAnyOutput), kAnyOutput).empty());
  EXPECT_TRUE(log.contains("create_builder"));
}

TEST(CustomBoxes, CallsTakeTurnsEvenAcrossReaders) {
  const auto work = [] {
    const auto reader = create_object_reader(setup_with("parsers_6", "alone", kAnyOutput));
    for (int i = 0; i < 50; ++i) read(*reader, {kAnyOutput});
  };
  std::future<void> other = std::async(std::launch::async, work);
  EXPECT_NO_THROW(work());
  EXPECT_NO_THROW(other.get());
}

TEST(CustomMasks, AreCutWithTheirBoxes) {
  const std::vector<FoundObject> objects =
      find(setup_with("parsers_6", "masks", kAnyOutput, NetworkType::kInstanceSegmentation), kAnyOutput);
  ASSERT_EQ(objects.size(), 1);
  expect_box(objects[0].box, {0, 10, 20, 20});
  EXPECT_EQ(objects[0].mask->values, (std::vector{0.5F, 1.0F}));
}

TEST(CustomClassifier, LabelsAreFreedOnlyIfTheyAreOurs) {
  constexpr int kCalls = 10000;
  for (const std::string library : {"parsers_4", "parsers_9"}) {
    ReaderSetup setup = setup_with(library, "answers", kAnyOutput);
    setup.settings.classifier_threshold = 0.5F;
    setup.labels = in_rows({"no", "yes"});
    const auto reader = create_classifier_reader(setup);
    const size_t bytes_before = mallinfo2().uordblks;
    for (int i = 0; i < kCalls; ++i) {
      const std::vector<Classification> answers = read(*reader, {kAnyOutput}).attributes;
      ASSERT_EQ(answers.size(), 2);
      ASSERT_EQ(std::tie(answers[0].index, answers[0].score, answers[0].label), std::tuple(3, 0.5F, "sedan"));
      ASSERT_EQ(std::tie(answers[1].score, answers[1].label), std::tuple(0.75F, "yes"));
    }
    EXPECT_LT(mallinfo2().uordblks, bytes_before + kCalls * sizeof("sedan"));
  }
  const auto reader = create_classifier_reader(setup_with("parsers_9", "own_answers", kAnyOutput));
  for (int i = 0; i < 100; ++i) ASSERT_EQ(read(*reader, {kAnyOutput}).attributes.at(0).label.size(), 40);
}

TEST(CustomSegmentation, FillsAMapOfTheInputsSize) {
  const auto reader = create_segmentation_reader(setup_with("parsers_9", "class_map", kAnyOutput));
  const std::shared_ptr<const ClassMap> map = read(*reader, {kAnyOutput}).class_map;
  ASSERT_EQ(map->classes.size(), 640 * 320);
  EXPECT_EQ(map->classes.front(), -1);
  EXPECT_EQ(map->classes.back(), 2);
}

}  // namespace
}  // namespace kiln
