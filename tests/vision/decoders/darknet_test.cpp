#include <numbers>

#include "decoding.h"

namespace kiln::test {
namespace {

constexpr float kLn2 = std::numbers::ln2_v<float>;

/// A head of 2 anchors and 2 classes, on a grid of 4 by 2.
class Darknet : public Decoding {
 protected:
  Darknet() { options = {.threshold = 0.1F, .keeps_every_class = true}; }

  /// Only the second anchor, in column 2 of row 1, has `values`.
  void set(const std::vector<float>& values) {
    clear();
    add("other", {1});
    add("head", {1, 14, 2, 4}, std::vector<float>(14 * 8, -20));
    for (int i = 0; i < 7; ++i) at(1, (7 + i) * 8 + 6) = values[i];
    network.metadata["yolo_heads"] = fmt::format(
        R"([{{"output": "head", "classes": {}, "anchors": [[1, 1], [8, 2]], "anchor_unit": "{}",
              "scale_xy": {}, "new_coords": {}, "softmax": {}}}])",
        classes, unit, scale_xy, new_coords, softmax);
  }

  int classes = 2;
  std::string unit = "pixels";
  float scale_xy = 1;
  bool new_coords = false;
  bool softmax = false;
};

TEST_F(Darknet, DecodesVersion3InEachLayoutAndType) {
  set({kLn3, -kLn3, kLn2, 0, kLn3, 0, -kLn3});
  // The centre is at 2.75 and 1.25 cells of 16 pixels; the size is 2 * 8 by 2.
  const std::vector<Expected> expected = {{0, 0.75 * 0.5, {36, 19, 52, 21}},
                                          {1, 0.75 * 0.25, {36, 19, 52, 21}}};
  expect("", expected);
  move_to_fp16_nhwc();
  expect("", expected, kHalfTolerance);
}

TEST_F(Darknet, ThresholdIsOnTheProduct) {
  set({0, 0, 0, 0, 0, 0, -20});
  options.threshold = 0.24F;
  EXPECT_EQ(decode().size(), 1);
  options.threshold = 0.25F;
  EXPECT_EQ(decode().size(), 0);
  options.keeps_every_class = false;  // nvinfer keeps what equals the threshold.
  EXPECT_EQ(decode().size(), 1);
}

TEST_F(Darknet, GateLetsThroughWhatJustPasses) {
  options.keeps_every_class = false;
  for (const float objectness : {-30.0F, -7.0F, -0.1F, 0.0F, 3.0F, 12.0F, 20.0F}) {
    set({0, 0, 0, 0, objectness, 99, 0});
    options.threshold = 1 / (1 + std::exp(-objectness));
    EXPECT_EQ(decode().back().score, options.threshold);
  }
  EXPECT_EQ(outputs.rows[0].indices.size(), 1);
}

TEST_F(Darknet, ParsersGiveTheBestClassWithinTheInput) {
  options.keeps_every_class = false;
  set({0, 0, 3 * kLn2, 0, kLn3, 0, kLn3});
  for (const char* parser : {"NvDsInferParseCustomYoloV3", "NvDsInferParseCustomYoloV2Tiny",
                             "NvDsInferParseCustomYoloV4", "NvDsInferParseYolo", "NvDsInferParseYoloCuda"}) {
    expect(parser, {{1, 0.75 * 0.75, {8, 23, 64, 25}}});
  }
  set({0, 0, 0, -1, 9, 9, 9});  // Less than a pixel high.
  expect("NvDsInferParseCustomYoloV3", {});
}

TEST_F(Darknet, ScaleXyStretchesAroundTheCellsCentre) {
  scale_xy = 2;
  // 2 * 0.75 - 0.5 and 2 * 0.25 - 0.5 put the centre at 3 and 1 cells.
  set({kLn3, -kLn3, 0, 0, 20, 20, -9});
  expect("", {{0, 1, {44, 15, 52, 17}}});
}

TEST_F(Darknet, NewCoordsAreAlreadySquashed) {
  new_coords = true;
  set({0.5F, 0, 1, 0.5F, 0.8F, 0, 0.5F});
  expect("", {{1, 0.4F, {24, 15, 56, 17}}});
}

TEST_F(Darknet, RegionHasAnchorsInCellsAndSoftmax) {
  unit = "cells";
  softmax = true;
  options.threshold = 0.2F;
  set({0, 0, 0, 0, 0, 100, 100 + kLn3});
  expect("", {{1, 0.5 * 0.75, {-24, 8, 104, 40}}});
}

TEST_F(Darknet, DropsWhatIsNotFinite) {
  for (const std::vector<float>& values :
       {std::vector<float>{0, 0, 200, 0, 9, 9, 9}, {NAN, 0, 0, 0, 9, 9, 9}, {0, 0, 0, 0, NAN, 9, 9}}) {
    set(values);
    expect("", {});
  }
}

TEST_F(Darknet, RefusesHeadsThatDisagreeWithTheOutputs) {
  classes = 3;
  set(std::vector<float>(7));
  EXPECT_TRUE(refuses("", "need 16 floating-point channels"));
  network.metadata["yolo_heads"] = R"([{"output": "conv_9"}])";
  EXPECT_TRUE(refuses("", "'conv_9'"));
  network.metadata["yolo_heads"] = "[{";
  EXPECT_TRUE(refuses("", "damaged"));
  network.metadata.clear();
  EXPECT_TRUE(refuses("NvDsInferParseCustomYoloV3", "NvDsInferParseCustomYoloV3 needs a Darknet model"));
}

}  // namespace
}  // namespace kiln::test
