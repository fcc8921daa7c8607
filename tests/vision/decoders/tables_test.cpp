// DetectNet_v2, SSD, the outputs of suppressions, DETR and R-CNN; and what holds for every family.
#include <numbers>
#include <random>

#include "decoding.h"

namespace kiln::test {
namespace {

TEST_F(Decoding, DetectNetMeasuresFromTheCell) {
  // Two classes on 4 by 2 cells of 16 pixels. Class 1 is in column 2 of row 1, which starts at 32.5, 16.5.
  add("output_bbox/BiasAdd", {1, 8, 2, 4});
  add("output_cov/Sigmoid", {1, 2, 2, 4});
  at(1, 8 + 6) = 0.25F;
  const std::array distances = {0.5F, 0.75F, 0.25F, 1.0F};
  for (int i = 0; i < 4; ++i) at(0, (4 + i) * 8 + 6) = distances[i];
  expect("", {{1, 0.25F, {15, 0, 41.25F, 31}}});
  move_to_fp16_nhwc();
  expect("", {{1, 0.25F, {15, 0, 41.25F, 31}}});
  expect("NvDsInferParseCustomResnet", {{1, 0.25F, {15, 0, 42.25F, 32}}});
  EXPECT_EQ(decoder->class_count(), 2);
  options.class_count = 1;
  expect("", {});
}

TEST_F(Decoding, DetectNetDropsNegativeSizes) {
  add("conv2d_bbox", {1, 4, 1, 1}, {-1, 0, 0, 0});
  add("conv2d_cov/Sigmoid", {1, 1, 1, 1}, {1});
  expect("", {});
}

TEST_F(Decoding, SsdRowsAreFractions) {
  add("NMS", {1, 1, 3, 7},
      {0, 2, 0.5F, -0.25F, 0.25F, 0.5F, 1, 0, -1, 0.5F, 0, 0, 1, 1, 0, 1, 0.75F, 0, 0, 0.5F, 0.5F});
  expect("", {{2, 0.5F, {-16, 8, 32, 32}}, {1, 0.75F, {0, 0, 32, 16}}});
  EXPECT_TRUE(decoder->is_end_to_end());
  add("NMS_1", {1, 1, 1, 1}, {2}, DataType::kInt32);
  expect("NvDsInferParseCustomSSD", {{2, 0.5F, {0, 8, 33, 32}}});
  move_to_fp16_nhwc();
  expect("NvDsInferParseCustomNMSTLT", {{2, 0.5F, {0, 8, 32, 31}}});
  expect("", {{2, 0.5F, {-16, 8, 32, 32}}});
}

class Suppressed : public Decoding {
 protected:
  /// Two good rows, of which `count` are in use.
  void set(const std::array<std::string, 4>& names, const std::array<float, 4>& box, float count = 1,
           DataType count_type = DataType::kInt32) {
    clear();
    add(names[0], {1, 1}, {count}, count_type);
    add(names[1], {1, 2, 4}, {box[0], box[1], box[2], box[3], 0, 0, 1, 1});
    add(names[2], {1, 2}, {0.5F, 0.75F});
    add(names[3], {1, 2}, {3, 0});
  }

  const std::array<std::string, 4> tao = {"BatchedNMS", "BatchedNMS_1", "BatchedNMS_2", "BatchedNMS_3"};
  const std::vector<Expected> first = {{3, 0.5F, {16, 4, 32, 24}}};
};

TEST_F(Suppressed, NamesTellHowBoxesAreWritten) {
  const std::array<std::string, 4> google = {"num_detections", "detection_boxes", "detection_scores",
                                             "detection_classes"};
  set(tao, {0.25F, 0.125F, 0.5F, 0.75F});
  for (const char* parser : {"", "NvDsInferParseCustomBatchedNMSTLT", "NvDsInferParseCustomYoloV4"}) {
    expect(parser, first);
  }
  EXPECT_TRUE(log.contains("x1, y1, x2, y2, in fractions"));
  set({"num_dets", "det_boxes", "det_scores", "det_classes"}, {16, 4, 32, 24});
  for (const char* parser : {"", "NvDsInferParseCustomEfficientNMS"}) expect(parser, first);
  set(google, {4, 16, 24, 32});
  for (const char* parser : {"", "NvDsInferParseCustomEfficientDetTAO"}) expect(parser, first);
  set(google, {0.125F, 0.25F, 0.75F, 0.5F}, 1, DataType::kFloat32);
  std::ranges::reverse(network.outputs);
  std::ranges::reverse(tensors);
  for (const char* parser : {"", "NvDsInferParseCustomTfSSD"}) expect(parser, first);
}

TEST_F(Suppressed, WildCountsAreHarmless) {
  for (const auto& [count, found] : {std::pair(2e9F, 2), {-5, 0}, {NAN, 0}, {INFINITY, 2}}) {
    set(tao, {0, 0, 1, 1}, count, DataType::kFloat32);
    EXPECT_EQ(decode().size(), found);
  }
}

TEST_F(Suppressed, WildRowsAreDropped) {
  for (const size_t output : {1, 2, 3}) {
    for (const float wild : {NAN, INFINITY, -INFINITY, -3e38F}) {
      set(tao, {0, 0, 1, 1});
      at(output, 0) = wild;
      expect("", {});
    }
  }
  at(3, 0) = 2e9F;
  expect("", {});
}

TEST_F(Decoding, DetrSoftmaxHasAClassForNoObject) {
  add("logits", {1, 2, 3}, {5, 5, 9, 7, 7 + kLn3, 7});
  add("pred_boxes", {1, 2, 4}, {0.5F, 0.5F, 1, 1, 0.5F, 0.25F, 0.25F, 0.5F});
  expect("", {{1, 0.6F, {24, 0, 40, 16}}});
  EXPECT_EQ(decoder->class_count(), 2);
  EXPECT_TRUE(log.contains("softmax"));
}

TEST_F(Decoding, DetrOfManyQueriesHasSigmoids) {
  add("pred_boxes", {1, 300, 4}, {0.5F, 0.5F, 0.5F, 0.5F, 0.5F, 0.5F, 1, 1});
  add("pred_logits", {1, 300, 2}, std::vector<float>(600, -9));
  at(1, 0) = 0;
  at(1, 3) = kLn3;
  expect("", {{0, 0.5F, {16, 8, 48, 24}}, {1, 0.75F, {0, 0, 64, 32}}});
  EXPECT_TRUE(log.contains("sigmoids"));
  EXPECT_EQ(outputs.rows[0].indices.size(), 2);
  expect("NvDsInferParseCustomDDETRTAO", {{1, 0.75F, {0, 0, 63, 31}}});
}

TEST_F(Decoding, MaskRcnnGivesTheMaskOfTheClass) {
  add("generate_detections", {1, 3, 6}, {0, 0, 9, 9, 0, 0.1F, 4, 10, 12, 30, 1, 0.5F, 0, 0, 9, 9, 2, 1});
  add("mask_fcn_logits/BiasAdd", {1, 3, 2, 1, 2}, {9, 9, 9, 9, 9, 9, kLn3, 0});
  options.wants_masks = true;
  expect("NvDsInferParseCustomMrcnnTLTV2", {{1, 0.5F, {10, 4, 30, 12}}});
  const Candidate found = decode().at(0);
  const std::shared_ptr<const Mask> mask = decoder->mask_of(found, outputs);
  ASSERT_EQ(mask->width, 2);
  ASSERT_EQ(mask->height, 1);
  EXPECT_FLOAT_EQ(mask->values[0], 0.75F);
  EXPECT_FLOAT_EQ(mask->values[1], 0.5F);
}

TEST_F(Decoding, FasterRcnnRefinesEachRegion) {
  // The region is 10 by 8 pixels around 15, 8. It moves by 5 and doubles in height.
  add("bbox_pred", {1, 1, 8, 1, 1}, {0, 0, 0, 0, 0.5F, 0, 0, std::numbers::ln2_v<float>});
  add("cls_prob", {1, 1, 2, 1, 1}, {0.4F, 0.6F});
  add("rois", {1, 1, 1, 4}, {10, 4, 19, 11});
  expect("NvDsInferParseCustomFasterRCNN", {{1, 0.6F, {15, 0, 26, 17}}});
}

TEST_F(Decoding, OtherNetworksAreRefusedWithTheirOutputs) {
  add("features", {1, 5, 8, 16});
  add("size", {}, {}, DataType::kInt64);
  EXPECT_TRUE(refuses("", "'features' (float32 5x8x16), 'size' (int64 scalar)"));
  EXPECT_TRUE(refuses("", "parse-bbox-func-name"));
  for (const std::string parser :
       {"NvDsInferParseYolo", "NvDsInferParseCustomResnet", "NvDsInferParseCustomSSD",
        "NvDsInferParseCustomYoloV4", "NvDsInferParseCustomTfSSD", "NvDsInferParseCustomDDETRTAO",
        "NvDsInferParseCustomMrcnnTLT", "NvDsInferParseCustomFasterRCNN", "KilnParseYoloV5",
        "KilnParseYoloV8", "KilnParseYoloV10"}) {
    EXPECT_TRUE(is_built_in_box_parser(parser));
    EXPECT_TRUE(refuses(parser, parser + " needs"));
    EXPECT_TRUE(refuses(parser, "'features'"));
  }
  EXPECT_FALSE(is_built_in_box_parser(""));
  EXPECT_TRUE(refuses("MyParser", "'MyParser' is not a built-in parser"));
}

TEST_F(Decoding, AnyOutputsAreDecodedOrRefused) {
  const std::vector<std::vector<std::string>> name_sets = {{"output"},
                                                           {"output0", "output1"},
                                                           {"cov", "bbox"},
                                                           {"logits", "pred_boxes"},
                                                           {"boxes", "confs"},
                                                           {"boxes", "scores", "classes"},
                                                           {"rois", "cls_prob", "bbox_pred"},
                                                           {"generate_detections", "mask_fcn_logits"}};
  const std::array<int64_t, 10> sizes = {0, 1, 1, 1, 2, 4, 4, 6, 7, 42};
  const std::array wild = {0.0F, 0.5F, 1.0F, 1.0F, 9.0F, -3.0F, 3e38F, NAN, INFINITY};
  const std::array parsers = {"",
                              "",
                              "NvDsInferParseYolo",
                              "NvDsInferParseCustomSSD",
                              "KilnParseYoloV5",
                              "KilnParseYoloV8",
                              "KilnParseYoloV10"};
  std::mt19937 random(1);
  const auto any_of = [&](const auto& choices) { return choices[random() % choices.size()]; };
  options.wants_masks = true;
  size_t found = 0;
  for (int round = 0; round < 10000; ++round) {
    clear();
    for (const std::string& name : any_of(name_sets)) {
      Shape shape = {1};
      for (size_t axes = random() % 2 == 0 ? 2 : 1 + random() % 4; axes > 0; --axes)
        shape.push_back(any_of(sizes) % (axes > 2 ? 8 : 99));
      std::vector<float> values(element_count(shape));
      for (float& value : values) value = any_of(wild);
      add(name, shape, values);
    }
    try {
      for (const Candidate& candidate : decode(any_of(parsers))) {
        const auto [x1, y1, x2, y2] = candidate.box;
        ASSERT_TRUE(candidate.class_id >= 0 && std::isfinite(candidate.score + x1 + y1 + x2 + y2)) << round;
        if (const auto mask = decoder->mask_of(candidate, outputs)) {
          ASSERT_EQ(mask->values.size(), mask->width * mask->height) << round;
        }
        ++found;
      }
    } catch (const Error& error) {
      ASSERT_EQ(error.fault(), Fault::kInput) << round << ": " << error.what();
    }
  }
  EXPECT_GT(found, 0);
}

}  // namespace
}  // namespace kiln::test
