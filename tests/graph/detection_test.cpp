#include "graph/ops/detection.h"

#include "graph/ops/prior_box.h"
#include "support/support.h"

namespace kiln::test {
namespace {

using Tensors = std::vector<Tensor>;

constexpr double kTolerance = 1e-5;

/// Runs each operator as it is emitted.
class EagerEmitter final : public Emitter {
 public:
  ValueId emit(const Op& op, const ValueIds& inputs) override {
    return emit_constant(op.evaluate(tensors(inputs))[0]);
  }
  ValueId emit_constant(Tensor tensor) override {
    values_.push_back(std::move(tensor));
    return static_cast<ValueId>(values_.size() - 1);
  }
  TensorType type_of(ValueId value) const override { return {values_[value].type(), values_[value].shape()}; }
  Tensor constant_of(ValueId value) const override { return values_[value]; }

  Tensors tensors(const ValueIds& ids) const {
    Tensors result;
    for (const ValueId id : ids) result.push_back(values_[id]);
    return result;
  }

 private:
  Tensors values_;
};

/// The reference code's outputs, which the decomposition must give too.
Tensors run(const Op& op, const Tensors& inputs) {
  EagerEmitter emitter;
  ValueIds ids;
  for (const Tensor& input : inputs) ids.push_back(emitter.emit_constant(input));
  Tensors expected = op.evaluate(inputs);
  const Tensors actual = emitter.tensors(op.decompose(emitter, ids).value());
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_EQ(actual[i].type(), expected[i].type()) << "output " << i;
    EXPECT_TRUE(is_close(actual[i], expected[i], kTolerance)) << "output " << i;
  }
  return expected;
}

Tensor picture(int64_t height, int64_t width) { return {DataType::kFloat32, {2, 3, height, width}}; }

TEST(PriorBox, GivesTheSquareTheLargerSquareAndEachRatioWithItsInverse) {
  const PriorBox op = {
      .min_sizes = {20}, .max_sizes = {80}, .aspect_ratios = {1, 4, 0.25}, .variances = {1, 2, 3, 4}};
  std::vector<float> expected = {0.45F, 0.4F,  0.55F, 0.6F,  0.4F,   0.3F, 0.6F,   0.7F,
                                 0.4F,  0.45F, 0.6F,  0.55F, 0.475F, 0.3F, 0.525F, 0.7F};
  for (int anchor = 0; anchor < 4; ++anchor) expected.insert(expected.end(), {1, 2, 3, 4});
  EXPECT_TRUE(
      is_close(run(op, {picture(1, 1), picture(100, 200)})[0], floats({1, 2, 16}, expected), kTolerance));
}

TEST(PriorBox, TakesItsOwnStepsImageSizeAndOffsetAndClips) {
  const PriorBox op = {.min_sizes = {4},
                       .clip = true,
                       .image_height = 20,
                       .image_width = 10,
                       .step_y = 16,
                       .step_x = 8,
                       .offset = 0.125F};
  std::vector<float> expected = {0, 0, 0.3F, 0.2F, 0.7F, 0, 1, 0.2F};
  expected.resize(16, 0.1F);
  EXPECT_TRUE(
      is_close(run(op, {picture(1, 2), picture(99, 99)})[0], floats({1, 2, 8}, expected), kTolerance));
}

TEST(DetectionOutput, DecodesEachCode) {
  const float log2 = std::log(2.0F);
  const Tensor prior = floats({1, 2, 4}, {10, 20, 14, 28, 0.5F, 0.25F, 1, 2});
  const auto decodes = [&](BoxCode code, bool variance_in_target, const std::vector<float>& location,
                           std::vector<float> box) {
    const DetectionOutput op = {.code = code, .variance_in_target = variance_in_target, .sigmoid = true};
    box.insert(box.begin(), {0, 0, 0.5F});
    const Tensor rows = run(op, {floats({1, 4}, location), floats({1, 1}, {0}), prior})[0];
    return is_close(rows, floats({1, 1, 1, 7}, box), kTolerance);
  };
  EXPECT_TRUE(decodes(BoxCode::kCorner, false, {2, 8, 3, 2}, {11, 22, 17, 32}));
  EXPECT_TRUE(decodes(BoxCode::kCorner, true, {2, 8, 3, 2}, {12, 28, 17, 30}));
  EXPECT_TRUE(decodes(BoxCode::kCornerSize, false, {2, 8, 3, 2}, {14, 36, 26, 60}));
  EXPECT_TRUE(decodes(BoxCode::kCentreSize, false, {2, 8, 0, log2}, {14, 24, 18, 56}));
  EXPECT_TRUE(decodes(BoxCode::kCentreSize, true, {1, 0, log2, 0}, {12, 20, 20, 28}));
  EXPECT_TRUE(decodes(BoxCode::kCentreSizeYx, false, {8, 2, log2, 0}, {14, 24, 18, 56}));
}

// The first two boxes overlap by 0.6. The last lies partly outside the picture.
Tensors three_boxes() {
  return {floats({1, 3, 1, 4}, {0, 0, 0.5F, 0.5F, 0, 0, 0.5F, 0.3F, 0.6F, 0.6F, 1.5F, 0.9F}),
          floats({1, 3, 3}, {0.99F, 0.8F, 0.2F, 0.99F, 0.7F, 0.9F, 0.99F, 0.25F, 0.5F})};
}

TEST(BatchedNms, SuppressesWithinEachClassAndRanksAcrossThem) {
  const Tensors outputs = run(BatchedNms{{.classes = 3,
                                          .background = 0,
                                          .score_threshold = 0.25F,
                                          .keep_top_k = 4,
                                          .iou_threshold = 0.5F,
                                          .clip = true}},
                              three_boxes());
  EXPECT_EQ(to_vector<int32_t>(outputs[0]), std::vector{3});
  const Tensor boxes =
      floats({1, 4, 4}, {0, 0, 0.5F, 0.3F, 0, 0, 0.5F, 0.5F, 0.6F, 0.6F, 1, 0.9F, 0, 0, 0, 0});
  EXPECT_TRUE(is_close(outputs[1], boxes, 0));
  EXPECT_TRUE(is_close(outputs[2], floats({1, 4}, {0.9F, 0.8F, 0.5F, 0}), 0));
  EXPECT_TRUE(is_close(outputs[3], floats({1, 4}, {2, 1, 2, -1}), 0));
}

TEST(BatchedNms, TopKLimitsTheCandidatesAndKeepTopKTheResults) {
  const auto scores = [](int64_t top_k, int64_t keep_top_k) {
    const BatchedNms op = {{.classes = 3, .background = 0, .top_k = top_k, .keep_top_k = keep_top_k}};
    return to_vector<float>(run(op, three_boxes())[2]);
  };
  EXPECT_EQ(scores(-1, -1), (std::vector<float>{0.9F, 0.8F, 0.5F, 0.25F, 0, 0}));
  EXPECT_EQ(scores(2, -1), (std::vector<float>{0.9F, 0.8F, 0.5F, 0}));
  EXPECT_EQ(scores(1, 3), (std::vector<float>{0.9F, 0.8F, 0}));
  EXPECT_EQ(scores(-1, 1), std::vector{0.9F});
}

TEST(DetectionOutput, DecomposesForEveryMixOfOptions) {
  constexpr int64_t kSamples = 3;
  constexpr int64_t kBoxes = 20;
  constexpr int64_t kClasses = 4;
  for (uint64_t mix = 0; mix < 256; ++mix) {
    SCOPED_TRACE(mix);
    const auto bit = [&](int place) { return (mix >> place & 1) != 0; };
    const DetectionOutput op = {.selection = {.classes = kClasses,
                                              .background = static_cast<int64_t>(mix % 5) - 1,
                                              .share_location = bit(2),
                                              .score_threshold = 0.6F,
                                              .top_k = bit(3) ? 3 : -1,
                                              .keep_top_k = bit(4) ? 5 : 90,
                                              .iou_threshold = 0.6F,
                                              .eta = bit(5) ? 0.9F : 1,
                                              .clip = bit(6)},
                                .code = static_cast<BoxCode>(mix % 4),
                                .variance_in_target = mix % 3 == 0,
                                .sigmoid = bit(7)};
    const Tensors inputs = {
        random_tensor(DataType::kFloat32, {kSamples, kBoxes * (bit(2) ? 4 : 4 * kClasses)}, mix),
        random_tensor(DataType::kFloat32, {kSamples, kBoxes * kClasses, 1, 1}, mix + 1000),
        random_tensor(DataType::kFloat32, {mix % 7 < 3 ? 1 : kSamples, 2, kBoxes * 4}, mix + 2000)};
    EXPECT_GT(to_vector<int32_t>(run(op, inputs)[1]).back(), 0);
  }
}

TEST(Detection, ExplainsInputsThatDoNotSuit) {
  const auto refuses = [](const Op& op, const std::vector<Shape>& shapes, std::string_view part) {
    TensorTypes types;
    for (const Shape& shape : shapes) types.push_back({DataType::kFloat32, shape});
    return fails_with([&] { op.infer(types); }, part);
  };
  const DetectionOutput op = {{.classes = 3}};
  EXPECT_TRUE(refuses(op, {{1, 8}, {1, 7}, {1, 2, 8}}, "does not suit 3 classes"));
  EXPECT_TRUE(refuses(op, {{1, 12}, {1, 6}, {1, 2, 8}}, "take 8 coordinates a sample"));
  EXPECT_TRUE(refuses(op, {{1, 8}, {1, 6}, {1, 2, 12}}, "its priors must be 1x2x8"));
  EXPECT_TRUE(refuses(op, {{8}, {6}, {16}}, "needs a batch axis"));
  EXPECT_TRUE(refuses(BatchedNms{{.background = 0}}, {{1, 4}, {1, 1}}, "only class is the background"));
  EXPECT_TRUE(refuses(BatchedNms{{.keep_top_k = 0}}, {{1, 4}, {1, 1}}, "would keep nothing"));
  const std::vector<Shape> pictures(2, {1, 1, 2, 2});
  EXPECT_TRUE(refuses(PriorBox{}, pictures, "needs a min_size"));
  EXPECT_TRUE(refuses(PriorBox{.min_sizes = {1}, .aspect_ratios = {0}}, pictures, "must be positive"));
  EXPECT_TRUE(refuses(PriorBox{.min_sizes = {1}, .variances = {1, 1}}, pictures, "1 or 4 variances"));
}

}  // namespace
}  // namespace kiln::test
