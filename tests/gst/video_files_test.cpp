// The reader and writer of the shared library. tests/end_to_end/test_video.py reads other writers' files.
#include <cstring>

#include "kiln/video.h"
#include "support/support.h"

namespace kiln {
namespace {

Image grey_image(int width, int height, int grey) {
  Image image(width, height);
  for (int y = 0; y < height; ++y) std::memset(image.row(y), grey, width * Image::kChannels);
  return image;
}

class VideoFiles : public ::testing::Test {
 protected:
  void SetUp() override { ::setenv("GST_REGISTRY_1_0", KILN_GST_REGISTRY, 1); }

  test::TemporaryFolder folder;
  std::filesystem::path path = folder / "clip.mp4";
};

TEST_F(VideoFiles, FramesComeBackWithTheirTimesAtTheFirstOnesSize) {
  const std::vector<double> times = {0, 0.1, 0.2, 0.7, 0.8};
  VideoWriter writer(path, {.frame_rate = 10, .pixel_aspect_ratio = 1.5});
  for (int i = 0; i < 5; ++i) writer.write(grey_image(63 + 20 * i, 47, 50 * i), times[i]);
  writer.finish();

  VideoReader reader(path);
  EXPECT_EQ(reader.info().pixel_aspect_ratio, 1.5);
  EXPECT_TRUE(reader.skip());
  for (int i = 1; i < 5; ++i) {
    const VideoFrame frame = reader.read().value();
    EXPECT_EQ(frame.index, i);
    EXPECT_DOUBLE_EQ(frame.time, times[i]);
    EXPECT_EQ(std::pair(frame.image.width(), frame.image.height()), std::pair(64, 48));
    EXPECT_NEAR(frame.image.row(20)[60], 50 * i, 2);
  }
  EXPECT_FALSE(reader.read());
  EXPECT_FALSE(reader.skip());
}

TEST_F(VideoFiles, FramesWithOneTimeAreAllKept) {
  VideoWriter writer(path);
  for (int i = 0; i < 6; ++i) writer.write(grey_image(32, 32, 40 * i), 0);
  writer.finish();
  int count = 0;
  for (VideoReader reader(path); reader.skip();) ++count;
  EXPECT_EQ(count, 6);
}

TEST_F(VideoFiles, AnUnfinishedVideoLeavesNothing) {
  {
    VideoWriter writer(path);
    EXPECT_TRUE(test::fails_with([&] { writer.finish(); }, "at least one frame", Fault::kCaller));
    EXPECT_TRUE(
        test::fails_with([&] { writer.write(grey_image(32, 32, 0), -1); }, "no time", Fault::kCaller));
    writer.write(grey_image(32, 32, 0), 0);
    EXPECT_FALSE(std::filesystem::exists(path));
  }
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

}  // namespace
}  // namespace kiln
