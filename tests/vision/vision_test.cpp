#include <bit>
#include <numbers>

#include "image/draw.h"
#include "kiln/build.h"
#include "kiln/detect.h"
#include "support/support.h"
#include "vision/labels.h"
#include "vision/suppression.h"
#include "vision/yolo.h"

namespace kiln {
namespace {

using test::fails_with;
using Strings = std::vector<std::string>;

/// The logistic function is 3/4 here, and 1/4 at its negative.
const float kLn3 = std::log(3.0F);
constexpr float kLn2 = std::numbers::ln2_v<float>;

void expect_box(const Box& box, const Box& expected, float tolerance = 1e-6F) {
  EXPECT_NEAR(box.x1, expected.x1, tolerance);
  EXPECT_NEAR(box.y1, expected.y1, tolerance);
  EXPECT_NEAR(box.x2, expected.x2, tolerance);
  EXPECT_NEAR(box.y2, expected.y2, tolerance);
}

/// A head of 2 anchors and 2 classes, on a grid of 4 by 2 over an input of 80 by 40.
class Yolo : public ::testing::Test {
 protected:
  /// Decodes the second of two samples, where only the second anchor, in column 2 of row 1, has `values`.
  std::vector<Candidate> decode(const std::vector<float>& values, float threshold = 0.1F) const {
    const bool channels_last = order == AxisOrder::kNhwc;
    std::vector<float> head(2 * 14 * 8, -20);
    for (int i = 0; i < 7; ++i) head[14 * 8 + (channels_last ? 6 * 14 + 7 + i : (7 + i) * 8 + 6)] = values[i];
    const Shape shape = channels_last ? Shape{2, 2, 4, 14} : Shape{2, 14, 2, 4};
    const std::vector<TensorInfo> infos = {{"other", type, {1}}, {"head", type, shape}};
    const std::vector<Tensor> outputs = {Tensor(), make_tensor(shape, head).converted(type)};
    const std::string heads = fmt::format(
        R"([{{"output": "head", "classes": {}, "anchors": [[1, 1], [8, 2]], "anchor_unit": "{}",
              "scale_xy": {}, "new_coords": {}, "softmax": {}}}])",
        classes, unit, scale_xy, new_coords, softmax);
    return YoloDecoder(heads, {{2, 3, 40, 80}, AxisOrder::kNchw}, infos, order).decode(outputs, 1, threshold);
  }

  AxisOrder order = AxisOrder::kNchw;
  DataType type = DataType::kFloat32;
  int classes = 2;
  std::string unit = "pixels";
  float scale_xy = 1;
  bool new_coords = false;
  bool softmax = false;
};

TEST_F(Yolo, DecodesVersion3InEachLayoutAndType) {
  for (const AxisOrder each_order : {AxisOrder::kNchw, AxisOrder::kNhwc}) {
    for (const DataType each_type : {DataType::kFloat32, DataType::kFloat16}) {
      order = each_order;
      type = each_type;
      const float tolerance = type == DataType::kFloat16 ? 0x1p-11F : 1e-6F;
      const std::vector<Candidate> found = decode({kLn3, -kLn3, kLn2, 0, kLn3, 0, -kLn3});
      ASSERT_EQ(found.size(), 2);
      // The centre is 2.75/4, 1.25/2; the size is 2 * 8/80 by 2/40.
      expect_box(found[0].box, {0.5875F, 0.6F, 0.7875F, 0.65F}, tolerance);
      EXPECT_NEAR(found[0].score, 0.75 * 0.5, tolerance);
      EXPECT_NEAR(found[1].score, 0.75 * 0.25, tolerance);
      EXPECT_EQ(found[1].class_id, 1);
    }
  }
}

TEST_F(Yolo, ThresholdIsOnTheProductAndExclusive) {
  EXPECT_EQ(decode({0, 0, 0, 0, 0, 0, -20}, 0.24F).size(), 1);
  EXPECT_EQ(decode({0, 0, 0, 0, 0, 0, -20}, 0.25F).size(), 0);
}

TEST_F(Yolo, ScaleXyStretchesAroundTheCellsCentre) {
  scale_xy = 2;
  // 2 * 0.75 - 0.5 and 2 * 0.25 - 0.5 put the centre at 3/4, 1/2.
  expect_box(decode({kLn3, -kLn3, 0, 0, 9, 9, -9}).at(0).box, {0.7F, 0.475F, 0.8F, 0.525F});
}

TEST_F(Yolo, NewCoordsAreAlreadySquashed) {
  new_coords = true;
  const std::vector<Candidate> found = decode({0.5F, 0, 1, 0.5F, 0.8F, 0, 0.5F});
  ASSERT_EQ(found.size(), 1);
  expect_box(found[0].box, {0.425F, 0.475F, 0.825F, 0.525F});
  EXPECT_FLOAT_EQ(found[0].score, 0.4F);
}

TEST_F(Yolo, RegionHasAnchorsInCellsAndSoftmax) {
  unit = "cells";
  softmax = true;
  const std::vector<Candidate> found = decode({0, 0, 0, 0, 0, 100, 100 + kLn3}, 0.2F);
  ASSERT_EQ(found.size(), 1);
  expect_box(found[0].box, {-0.375F, 0.25F, 1.625F, 1.25F});
  EXPECT_NEAR(found[0].score, 0.5 * 0.75, 1e-5);
  EXPECT_EQ(found[0].class_id, 1);
}

TEST_F(Yolo, DropsWhatIsNotFinite) {
  EXPECT_TRUE(decode({0, 0, 200, 0, 9, 9, 9}).empty());
  EXPECT_TRUE(decode({NAN, 0, 0, 0, 9, 9, 9}).empty());
  EXPECT_TRUE(decode({0, 0, 0, 0, NAN, 9, 9}).empty());
}

TEST_F(Yolo, RefusesHeadsThatDisagreeWithTheOutputs) {
  classes = 3;
  EXPECT_TRUE(fails_with([&] { decode(std::vector<float>(7)); }, "need 16 floating-point channels"));
  const SampleLayout input({1, 3, 8, 8}, order);
  EXPECT_TRUE(fails_with([&] { YoloDecoder(R"([{"output": "conv_9"}])", input, {}, order); }, "'conv_9'"));
  EXPECT_TRUE(fails_with([&] { YoloDecoder("[{", input, {}, order); }, "damaged"));
}

TEST(Suppression, MeasuresOverlap) {
  EXPECT_FLOAT_EQ(intersection_over_union({0, 0, 2, 2}, {1, 1, 3, 3}), 1.0F / 7);
  EXPECT_EQ(intersection_over_union({0, 0, 1, 1}, {2, 2, 3, 3}), 0);
  EXPECT_EQ(intersection_over_union({1, 1, 1, 1}, {1, 1, 1, 1}), 0);
}

TEST(Suppression, OnlyKeptBoxesOfTheSameClassSuppress) {
  // Neighbours in the chain overlap by 3/5, and its ends by 1/3.
  const std::vector<Candidate> chain = {
      {0, 0.7F, {2, 0, 6, 1}}, {0, 0.8F, {1, 0, 5, 1}}, {0, 0.9F, {0, 0, 4, 1}}, {1, 0.75F, {0, 0, 4, 1}}};
  const auto scores_at = [&](float max_iou) {
    std::vector<float> scores;
    for (const Candidate& kept : suppress_overlaps(chain, max_iou)) scores.push_back(kept.score);
    return scores;
  };
  EXPECT_EQ(scores_at(0.3F), (std::vector{0.9F, 0.75F}));
  EXPECT_EQ(scores_at(0.45F), (std::vector{0.9F, 0.75F, 0.7F}));
  EXPECT_EQ(scores_at(0.65F), (std::vector{0.9F, 0.8F, 0.75F, 0.7F}));
}

TEST(Labels, ReadsFilesFromAnyEditor) {
  const test::TemporaryFolder folder;
  EXPECT_EQ(load_labels(folder.write("a", "\xEF\xBB\xBFperson\r\n traffic light \r\n\r\ndog\r\n\r\n")),
            (Strings{"person", "traffic light", "", "dog"}));
  EXPECT_TRUE(fails_with([&] { load_labels(folder.write("b", {"c\0a\0t\0", 6})); }, "UTF-8"));
  EXPECT_TRUE(fails_with([&] { load_labels(folder.write("c", "\n \n")); }, "name on each line"));
}

TEST(Labels, MissingOnesAreNumbered) {
  const test::CapturedLog log;
  EXPECT_EQ(complete_labels({}, 2), (Strings{"class 0", "class 1"}));
  EXPECT_EQ(log.text(), "");
  EXPECT_EQ(complete_labels({"", "dog"}, 3), (Strings{"class 0", "dog", "class 2"}));
  EXPECT_TRUE(log.contains("labels is 2, but the number of classes is 3"));
}

/// A detector of 4 by 2 cells, each one input pixel, that puts a box of 2 by 1 cells on a red one.
class RedSpots : public ::testing::Test {
 protected:
  Engine build(BuildOptions options = {}) const {
    const std::string cfg =
        "[net]\nwidth=4\nheight=2\nchannels=3\n"
        "[convolutional]\nfilters=6\nsize=1\nactivation=linear\n"
        "[yolo]\nclasses=1\nnum=1\nanchors=2,1\n";
    // A header of version 0.1.0, 6 biases, and 6 by 3 weights.
    std::vector<float> weights(4 + 6 + 18);
    weights[1] = std::bit_cast<float>(1);
    weights[4 + 4] = -10;                // Objectness is near 0,
    weights[4 + 6 + 4 * 3] = 10 + kLn3;  // but 3/4 for full red.
    weights[4 + 5] = 20;                 // The class is certain.
    folder_.write("spots.names", "spot\n");
    options.device = "cpu";
    const std::string_view bytes(reinterpret_cast<const char*>(weights.data()),
                                 weights.size() * sizeof(float));
    return build_engine({folder_.write("spots.cfg", cfg), folder_.write("spots.weights", bytes)}, options);
  }

  /// With cells of 10 by 20 pixels.
  static Image picture_with_spot(int column, int row) {
    Image image(40, 40);
    fill_rectangle(image, {10 * column, 20 * row, 10 * column + 10, 20 * row + 20}, {255, 0, 0});
    return image;
  }

 private:
  test::TemporaryFolder folder_;
};

TEST_F(RedSpots, BoxesAreInThePicturesPixels) {
  const std::vector<Detection> objects = Detector(build()).detect(picture_with_spot(2, 1));
  ASSERT_EQ(objects.size(), 1);
  expect_box(objects[0].box, {15, 20, 35, 40}, 1e-4F);
  EXPECT_NEAR(objects[0].score, 0.75, 1e-5);
  EXPECT_EQ(objects[0].label, "spot");
}

TEST_F(RedSpots, ClipsUnlessAskedOtherwise) {
  const Engine engine = build();
  expect_box(Detector(engine).detect(picture_with_spot(0, 0)).at(0).box, {0, 0, 15, 20}, 1e-4F);
  expect_box(Detector(engine, {.clip = false}).detect(picture_with_spot(0, 0)).at(0).box, {-5, 0, 15, 20},
             1e-4F);
}

TEST_F(RedSpots, ServesAnyNumberOfPicturesInEachIoFormat) {
  std::vector<Image> images(7);
  for (int i = 0; i < 7; ++i) images[i] = picture_with_spot(i % 4, i / 4);
  for (const IoFormat io : {IoFormat::kModel, IoFormat::kFp16Nhwc}) {
    Detector detector(build({.max_batch = 3, .io = io}), {.clip = false, .labels = {"dot"}});
    EXPECT_TRUE(detector.detect(std::span<const Image>()).empty());
    const std::vector<std::vector<Detection>> results = detector.detect(images);
    ASSERT_EQ(results.size(), 7);
    for (int i = 0; i < 7; ++i) {
      ASSERT_EQ(results[i].size(), 1);
      const float left = 10 * (i % 4) - 5;
      const float top = i < 4 ? 0 : 20;
      expect_box(results[i][0].box, {left, top, left + 20, top + 20}, 1e-4F);
      EXPECT_EQ(results[i][0].label, "dot");
    }
  }
}

TEST_F(RedSpots, RefusesWrongCalls) {
  const Engine engine = build();
  EXPECT_TRUE(fails_with([&] { Detector(engine, {.threshold = NAN}); }, "threshold", Fault::kCaller));
  EXPECT_TRUE(fails_with([&] { Detector(engine, {.nms_iou = 2}); }, "nms_iou", Fault::kCaller));
  EXPECT_TRUE(fails_with([&] { Detector(engine).detect(Image()); }, "no picture", Fault::kCaller));
  EXPECT_TRUE(fails_with([&] { Detector(build({.outputs = {"yolo_2"}})); }, "output 'conv_1'"));
}

bool is_black(const Image& image, const Rectangle& area) {
  for (int y = area.top; y < area.bottom; ++y) {
    const uint8_t* row = image.row(y);
    if (std::any_of(row + 3 * area.left, row + 3 * area.right, std::identity())) return false;
  }
  return true;
}

TEST(Annotate, SecondCaptionAvoidsTheFirst) {
  const std::vector<Detection> twins = {{0, 0.9F, {20, 40, 100, 80}, "cat"},
                                        {1, 0.8F, {20, 40, 100, 80}, "dog"}};
  const Rectangle above = {20, 30, 30, 40};
  const Rectangle below = {20, 80, 30, 90};
  Image image(120, 120);
  draw_detections(image, std::span(twins).first(1));
  EXPECT_FALSE(is_black(image, above));
  EXPECT_TRUE(is_black(image, below));
  draw_detections(image, twins);
  EXPECT_FALSE(is_black(image, below));
  EXPECT_TRUE(is_black(image, {22, 42, 98, 78}));
}

TEST(Annotate, BoxesOutsideThePictureDrawNothing) {
  Image image(30, 30);
  draw_detections(image, std::vector<Detection>{{0, 1, {40, 0, 1e30F, 9}}, {0, 1, {NAN, NAN, NAN, NAN}}});
  EXPECT_TRUE(is_black(image, {0, 0, 30, 30}));
}

}  // namespace
}  // namespace kiln
