#include "backends/cpu/instruction_set_cap.h"
#include "image/frame_cases.h"
#include "image/picture_input.h"

namespace kiln::test {
namespace {

Tensor preprocessed(const Frame& frame, const Shape& shape, const PictureTransform& transform) {
  ThreadPool pool(1);
  Tensor batch(DataType::kFloat32, shape);
  const PictureSource source = {frame, {0, 0, frame.width, frame.height}, &transform};
  Preprocessor().run(std::span(&source, 1), batch, AxisOrder::kNchw, pool);
  return batch;
}

Frame grey_row(std::span<const uint8_t> pixels) {
  return {PixelFormat::kGray8, static_cast<int>(pixels.size()), 1, {Frame::Plane{pixels.data()}}};
}

PictureTransform in_bytes(Filter filter = Filter::kBilinear) {
  return {.gain = {255, 255, 255}, .filter = filter};
}

class EachInstructionSet : public ::testing::TestWithParam<const char*> {};

// One preprocessor does all, so that a table that is wrongly kept shows.
TEST_P(EachInstructionSet, EveryFormatAndTransformMatchesPlainArithmetic) {
  const InstructionSetCap cap(GetParam());
  std::mt19937 random(1);
  ThreadPool pool(2);
  Preprocessor preprocessor;
  for (int round = 0; round < 120; ++round) {
    const DataType type = std::array{DataType::kFloat32, DataType::kFloat16, DataType::kUint8}[round % 3];
    const AxisOrder order = round % 2 == 0 ? AxisOrder::kNchw : AxisOrder::kNhwc;
    const int64_t samples = std::size(kPixelFormats);
    const int64_t channels = round % 5 == 0 ? 1 : 3;
    const int64_t height = 1 + random() % 40;
    const int64_t width = 1 + random() % 50;
    Tensor batch(type, order == AxisOrder::kNchw ? Shape{samples, channels, height, width}
                                                 : Shape{samples, height, width, channels});
    const PictureTransform transform = random_transform({batch.shape(), order}, random);
    std::vector<NoiseFrame> frames;
    std::vector<PictureSource> sources;
    for (int i = 0; i < samples; ++i) {
      const Frame& frame =
          frames.emplace_back(random_frame(kPixelFormats[(i + round) % samples], 200, random));
      sources.push_back({frame, random_crop(frame, random), &transform});
    }
    preprocessor.run(sources, batch, order, pool);
    for (int i = 0; i < samples; ++i) ASSERT_TRUE(shows(batch, order, i, sources[i])) << "round " << round;
  }
}

INSTANTIATE_TEST_SUITE_P(Frames, EachInstructionSet, ::testing::Values("avx512", "avx2", "sse4", "baseline"));

TEST(Frames, OfOneSizeMayChangeTheirFormat) {
  std::mt19937 random(2);
  ThreadPool pool(1);
  Preprocessor preprocessor;
  const PictureTransform transform;
  Tensor batch(DataType::kFloat32, {1, 3, 20, 20});
  for (const PixelFormat before : kPixelFormats) {
    for (const PixelFormat after : kPixelFormats) {
      for (const PixelFormat format : {before, after}) {
        const NoiseFrame frame(format, 60, 40, random);
        const PictureSource source = {frame, {0, 0, 60, 40}, &transform};
        preprocessor.run(std::span(&source, 1), batch, AxisOrder::kNchw, pool);
        ASSERT_TRUE(shows(batch, AxisOrder::kNchw, 0, source));
      }
    }
  }
}

TEST(Frames, ColourBarsHaveTheirColours) {
  struct Bar {
    ColorMatrix matrix;
    bool is_full_range;
    std::array<uint8_t, 3> yuv;
    std::array<float, 3> rgb;
  };
  using enum ColorMatrix;
  for (const auto& [matrix, is_full_range, yuv, rgb] :
       std::initializer_list<Bar>{{kBt601, false, {81, 90, 240}, {255, 0, 0}},
                                  {kBt601, false, {145, 54, 34}, {0, 255, 0}},
                                  {kBt601, true, {29, 255, 107}, {0, 0, 255}},
                                  {kBt709, false, {63, 102, 240}, {255, 0, 0}},
                                  {kBt709, false, {168, 44, 136}, {191, 191, 0}},
                                  {kBt709, false, {235, 128, 128}, {255, 255, 255}},
                                  {kBt2020, false, {164, 47, 25}, {0, 255, 0}}}) {
    const Frame frame = {PixelFormat::kNv12, 1, 1, {Frame::Plane{&yuv[0]}, {&yuv[1]}}, matrix, is_full_range};
    const std::vector<float> found = to_vector<float>(preprocessed(frame, {1, 3, 1, 1}, in_bytes()));
    // Half a step of Y and of U is 1.7 of blue.
    for (int c = 0; c < 3; ++c) EXPECT_NEAR(found[c], rgb[c], 1.7) << int{yuv[0]};
  }
}

TEST(Frames, FiltersWeighAsTheirDefinitionsSay) {
  constexpr uint8_t kPixels[] = {10, 20, 60, 100, 200, 40, 0, 30};
  const auto halved = [&](Filter filter) {
    return to_vector<float>(preprocessed(grey_row(kPixels), {1, 1, 1, 4}, in_bytes(filter)))[1];
  };
  EXPECT_FLOAT_EQ(halved(Filter::kNearest), 100);
  EXPECT_FLOAT_EQ(halved(Filter::kBilinear), 80);
  EXPECT_FLOAT_EQ(halved(Filter::kCubic), (-20 + 9 * 60 + 9 * 100 - 200) / 16.0F);
  EXPECT_TRUE(is_close(preprocessed(grey_row(kPixels), {1, 1, 1, 2}, in_bytes(Filter::kSupersample)),
                       floats({1, 1, 1, 2}, {47.5, 67.5}), 1e-6));
  EXPECT_TRUE(is_close(preprocessed(grey_row(kPixels), {1, 1, 1, 8}, in_bytes(Filter::kLanczos)),
                       floats({1, 1, 1, 8}, {10, 20, 60, 100, 200, 40, 0, 30}), 1e-6));
}

TEST(Frames, ACropOutsideTheFrameIsRefused) {
  constexpr uint8_t kPixels[] = {1, 2, 3};
  const PictureTransform transform;
  ThreadPool pool(1);
  Tensor batch(DataType::kFloat32, {1, 1, 2, 2});
  for (const Rectangle crop : {Rectangle{1, 0, 3, 1}, {-1, 0, 2, 1}, {0, 0, 0, 1}, {0, 1, 1, 1}}) {
    const PictureSource source = {grey_row(kPixels), crop, &transform};
    EXPECT_TRUE(fails_with([&] { Preprocessor().run(std::span(&source, 1), batch, AxisOrder::kNchw, pool); },
                           "not inside the frame of 3x1", Fault::kCaller));
  }
}

TEST(Fit, RoundsDownAsNvinferDoes) {
  const auto placed = [](int width, int height, Resizing resizing) {
    const auto [across, down] =
        place_picture(width, height, {{1, 3, 640, 640}, AxisOrder::kNchw}, {.resizing = resizing});
    return Ints{across.start, down.start, across.size, down.size};
  };
  EXPECT_EQ(placed(1920, 1080, Resizing::kFit), (Ints{0, 0, 640, 360}));
  EXPECT_EQ(placed(1920, 1080, Resizing::kFitCentered), (Ints{0, 140, 640, 360}));
  // 640 * 200 / 300 is 426.67.
  EXPECT_EQ(placed(200, 300, Resizing::kFitCentered), (Ints{107, 0, 426, 640}));
  EXPECT_EQ(placed(200, 300, Resizing::kLetterbox), (Ints{106, 0, 427, 640}));
  EXPECT_EQ(placed(5000, 1, Resizing::kFit), (Ints{0, 0, 640, 1}));
}

class Settings : public ::testing::Test {
 protected:
  PictureTransform transform_for(const Preprocessing& settings, const Shape& shape = {1, 3, 1, 2}) const {
    return picture_input({.name = "data", .shape = shape}, settings, {{"format", "darknet"}}).transform;
  }

  PictureTransform with_mean_file(std::string_view contents, const Shape& shape = {1, 3, 1, 2}) const {
    return transform_for({.scale = 2, .mean = {50}, .mean_file = folder.write("mean.ppm", contents)}, shape);
  }

  const TemporaryFolder folder;
  const std::array<uint8_t, 2> pixels = {100, 200};
};

TEST_F(Settings, FittingPadsWithZeroLessTheMean) {
  const Shape shape = {1, 1, 2, 2};
  const PictureTransform transform =
      transform_for({.scale = 0.5, .mean = {10}, .resizing = Resizing::kFit}, shape);
  EXPECT_TRUE(
      is_close(preprocessed(grey_row(pixels), shape, transform), floats(shape, {45, 95, -5, -5}), 1e-6));
}

TEST_F(Settings, AMeanFileTakesThePlaceOfTheMean) {
  for (const char* contents :
       {"P6\n2 1\n255\n\n\2\3\4\5\6", "P6 # made by hand\r\n2 1\r\n255\r\n\n\2\3\4\5\6",
        "P3\n2 1\n255\n10 2 3\n4 5 6\n"}) {
    EXPECT_TRUE(is_close(preprocessed(grey_row(pixels), {1, 3, 1, 2}, with_mean_file(contents)),
                         floats({1, 3, 1, 2}, {180, 392, 196, 390, 194, 388}), 1e-6));
  }
  EXPECT_EQ(to_vector<float>(with_mean_file("P5 2 1 255 \7\xF0", {1, 1, 1, 2}).mean),
            (std::vector<float>{7, 240}));
}

TEST_F(Settings, AWrongMeanFileIsNamedWithTheCause) {
  for (const auto& [contents, cause] : {std::pair("GIF89a", "mean.ppm': it is no PPM"),
                                        {"P6 3 1 255 ", "it is 3x1, but the network's input is 2x1"},
                                        {"P6 2 1 65535 ", "must be bytes"},
                                        {"P6 2 1 255 abc", "ends after 3 of its 6 bytes"},
                                        {"P3 2 1 255 1 2 300", "a pixel is 300"},
                                        {"P6 2", "the height is missing"}}) {
    const std::string_view text = contents;
    EXPECT_TRUE(fails_with([&] { with_mean_file(text); }, cause));
  }
}

TEST_F(Settings, SmallMeansBesideAScaleOnlyWarn) {
  const CapturedLog log;
  EXPECT_FLOAT_EQ(transform_for({.scale = 2, .mean = {0.5}}).offset[0], -1);
  EXPECT_TRUE(log.contains("write 127.5"));
}

TEST(Conventions, AnUltralyticsExportGetsItsOwnLetterboxAndAWarningOfAnotherScale) {
  const CapturedLog log;
  const TensorInfo input = {.shape = {1, 3, 128, 128}};
  const auto rows = [&](const std::string& author, double scale) {
    Preprocessing settings = {.resizing = Resizing::kFitCentered};
    settings.scale = scale;
    const PictureInput picture = picture_input(input, settings, {{"onnx.author", author}});
    EXPECT_EQ(picture.transform.padding, 0);
    const auto [across, down] = place_picture(320, 192, {input.shape, picture.order}, picture.transform);
    return down.size;
  };
  // 192 * 128 / 320 is 76.8.
  EXPECT_EQ(rows("another", 1), 76);
  EXPECT_EQ(rows("Ultralytics", 0.0039), 77);
  EXPECT_FALSE(log.contains("expects 1/255"));
  rows("Ultralytics", 1);
  EXPECT_TRUE(log.contains("expects 1/255"));
}

TEST(Conventions, FollowTheExportersMetadata) {
  const auto resizing = [](const std::map<std::string, std::string>& metadata) {
    return picture_input({.shape = {1, 3, 8, 8}}, {}, metadata).transform.resizing;
  };
  EXPECT_EQ(resizing({{"onnx.stride", "32"}, {"onnx.names", "{0: 'cat'}"}}), Resizing::kLetterbox);
  EXPECT_EQ(resizing({{"onnx.description", "Ultralytics rtdetr-l model"}}), Resizing::kStretch);
}

}  // namespace
}  // namespace kiln::test
