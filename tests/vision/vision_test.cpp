#include <bit>

#include "kiln/build.h"
#include "kiln/detect.h"
#include "support/support.h"
#include "vision/results/interpreter.h"

namespace kiln {
namespace {

using test::fails_with;

/// The logistic function is 3/4 here.
const float kLn3 = std::log(3.0F);

void expect_box(const Box& box, const Box& expected, float tolerance) {
  EXPECT_NEAR(box.x1, expected.x1, tolerance);
  EXPECT_NEAR(box.y1, expected.y1, tolerance);
  EXPECT_NEAR(box.x2, expected.x2, tolerance);
  EXPECT_NEAR(box.y2, expected.y2, tolerance);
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
    for (int y = 20 * row; y < 20 * row + 20; ++y) {
      for (int x = 10 * column; x < 10 * column + 10; ++x) image.row(y)[3 * x] = 255;
    }
    return image;
  }

  /// For the same model, with these lines added.
  Config config_with(const std::string& lines) const {
    build();
    return Config::load(folder_.write("config.txt",
                                      "[property]\ngie-unique-id=1\ncustom-network-config=spots.cfg\n"
                                      "model-file=spots.weights\ncluster-mode=2\n" +
                                          lines));
  }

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

TEST_F(RedSpots, ScaleOfOneIsDeepStream4sOnlyInAConfig) {
  const Image image = picture_with_spot(2, 1);
  const test::CapturedLog log;
  Detector configured(config_with("net-scale-factor=1\n"), {.device = "cpu"});
  EXPECT_NEAR(configured.detect(image).at(0).score, 0.75, 1e-5);
  EXPECT_TRUE(log.contains("divided by 255"));
  EXPECT_NEAR(Detector(build(), {.preprocessing = {.scale = 1}}).detect(image).at(0).score, 1, 1e-5);
}

TEST_F(RedSpots, LabelsComeFromTheConfigOrElseTheEngine) {
  const auto label = [&](const std::string& lines) {
    return Detector(config_with(lines), {.device = "cpu"}).detect(picture_with_spot(2, 1)).at(0).label;
  };
  folder_.write("labels.txt", "dot\r\n");
  EXPECT_EQ(label(""), "spot");
  EXPECT_EQ(label("labelfile-path=labels.txt\n"), "dot");
  EXPECT_TRUE(fails_with([&] { label("labelfile-path=absent.txt\n"); }, "absent.txt"));
  EXPECT_TRUE(fails_with([&] { label("network-type=100\n"); }, "nothing to detect"));
  EXPECT_TRUE(fails_with([&] { label("num-detected-classes=2000000000\n"); }, "at most"));
}

TEST_F(RedSpots, RawTensorsHaveNoBatchAxis) {
  const Engine engine = build({.max_batch = 2});
  const Image image = picture_with_spot(2, 1);
  for (const NetworkType type : {NetworkType::kDetector, NetworkType::kOther}) {
    const Interpreter interpreter(engine, {.results = {.type = type, .outputs_tensors = true}});
    const std::vector jobs(2, interpreter.job_for(frame_of(image), {0, 0, 40, 40}));
    const Findings findings = interpreter.interpret(
        jobs[1], create_frame_runner(engine, interpreter.input_order(), {})->run(jobs)[1]);
    EXPECT_EQ(findings.objects.size(), type == NetworkType::kDetector ? 1 : 0);
    ASSERT_EQ(findings.tensors.size(), 1);
    EXPECT_EQ(findings.tensors[0].name, "conv_1");
    EXPECT_EQ(findings.tensors[0].tensor.shape(), (Shape{6, 2, 4}));
    EXPECT_NEAR(findings.tensors[0].tensor.values<float>()[4 * 8 + 6], kLn3, 1e-5);
  }
}

/// The right column and the bottom row are not part of it.
struct Area {
  int left;
  int top;
  int right;
  int bottom;
};

bool is_black(const Image& image, const Area& area) {
  for (int y = area.top; y < area.bottom; ++y) {
    const uint8_t* row = image.row(y);
    if (std::any_of(row + 3 * area.left, row + 3 * area.right, std::identity())) return false;
  }
  return true;
}

TEST(Annotate, SecondCaptionAvoidsTheFirst) {
  const std::vector<Detection> twins = {{0, 0.9F, {20, 40, 100, 80}, "cat"},
                                        {1, 0.8F, {20, 40, 100, 80}, "dog"}};
  const Area above = {20, 30, 30, 40};
  const Area below = {20, 80, 30, 90};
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
