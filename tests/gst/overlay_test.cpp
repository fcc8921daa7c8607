#include <gtest/gtest.h>

#include <cmath>

#include "gst/chain.h"

namespace kiln::gst::test {
namespace {

using Samples = std::vector<int>;

/// Red, green and blue, or luma and chroma, as GStreamer itself unpacks them.
Samples pixel_at(const Buffer& buffer, const GstVideoInfo& video, int x, int y) {
  GstVideoFrame frame;
  EXPECT_TRUE(gst_video_frame_map(&frame, &video, buffer.get(), GST_MAP_READ));
  std::vector<uint8_t> row(4 * GST_ROUND_UP_2(video.width));
  video.finfo->unpack_func(video.finfo, GST_VIDEO_PACK_FLAG_NONE, row.data(), frame.data, frame.info.stride,
                           0, y, video.width);
  gst_video_frame_unmap(&frame);
  return {row[4 * x + 1], row[4 * x + 2], row[4 * x + 3]};
}

std::vector<uint8_t> bytes_of(const Buffer& buffer) {
  std::vector<uint8_t> bytes(gst_buffer_get_size(buffer.get()));
  gst_buffer_extract(buffer.get(), 0, bytes.data(), bytes.size());
  return bytes;
}

FoundObject red_object(Box box) {
  FoundObject object = object_at(box);
  object.border_color = {1, 0, 0, 1};
  return object;
}

Buffer annotated_frame(const GstVideoInfo& video, Findings findings) {
  Buffer frame = filled_frame(video);
  attach(frame, video, std::move(findings));
  return frame;
}

Buffer drawn(const std::string& properties, const GstVideoInfo& video, Findings findings) {
  return Chain("kilnoverlay " + properties, video).process(annotated_frame(video, std::move(findings)));
}

GstVideoInfo rgb_video() { return video_of("format=RGB,width=160,height=96"); }

const Samples kBlack = {0, 0, 0};
const Samples kRed = {255, 0, 0};

TEST(Overlay, DrawsInEachFormatsOwnColours) {
  // Red, by BT.601, BT.709 and JPEG.
  std::vector<std::pair<std::string, Samples>> cases = {{"NV12,colorimetry=bt709", {63, 102, 240}},
                                                        {"I420,colorimetry=1:4:0:0", {76, 85, 255}},
                                                        {"GRAY8", {76, 128, 128}}};
  for (const char* format : {"RGB", "BGR", "RGBA", "BGRx", "BGRA", "RGBx"}) cases.emplace_back(format, kRed);
  for (const char* format : {"NV12", "I420", "NV21", "YV12", "Y42B", "Y444", "YUY2", "UYVY"})
    cases.emplace_back(format, Samples{81, 90, 240});
  for (const auto& [format, red] : cases) {
    SCOPED_TRACE(format);
    const GstVideoInfo video = video_of("width=45,height=31,format=" + format);
    const Samples blank = pixel_at(filled_frame(video), video, 0, 0);
    const Buffer frame = drawn("show-labels=false line-width=4", video, {{red_object({10, 6, 99, 99})}});
    for (const auto& [x, y] : {std::pair(10, 6), {13, 15}, {44, 15}, {20, 30}, {44, 30}})
      EXPECT_EQ(pixel_at(frame, video, x, y), red) << x << ", " << y;
    for (const auto& [x, y] : {std::pair(9, 6), {10, 5}, {14, 15}, {20, 10}})
      EXPECT_EQ(pixel_at(frame, video, x, y), blank) << x << ", " << y;
  }
}

TEST(Overlay, AgreesWithDrawDetections) {
  const FoundObject object = object_at({20.4F, 30, 100, 80.6F}, "cat", 5);
  Image image(160, 96);
  draw_detections(image, std::vector<Detection>{object});
  const std::vector<uint8_t> frame = bytes_of(drawn("", rgb_video(), {{object}}));
  // Below the caption, whose font differs.
  EXPECT_TRUE(std::equal(frame.begin() + 30 * 160 * 3, frame.end(), image.row(30)));
  EXPECT_NE(image.row(30)[3 * 20], 0);
}

TEST(Overlay, DrawsInTheRightPlaceAfterScaling) {
  const Buffer frame =
      Chain("videoscale ! video/x-raw,width=80,height=48 ! kilnoverlay show-labels=false line-width=1",
            rgb_video())
          .process(annotated_frame(rgb_video(), {{red_object({20, 40, 100, 80})}}));
  const GstVideoInfo half = video_of("format=RGB,width=80,height=48");
  EXPECT_EQ(pixel_at(frame, half, 10, 20), kRed);
  EXPECT_EQ(pixel_at(frame, half, 49, 39), kRed);
  EXPECT_EQ(pixel_at(frame, half, 50, 40), kBlack);
}

TEST(Overlay, FollowsAChangeOfCapsAndPaddedRows) {
  Chain chain("kilnoverlay show-labels=false", rgb_video());
  chain.process(annotated_frame(rgb_video(), {{red_object({20, 40, 100, 80})}}));
  GstVideoInfo video = video_of("format=BGRx,width=32,height=32");
  chain.set_video(video);
  video.stride[0] = 256;
  video.size = 256 * 32;
  Buffer frame = annotated_frame(video, {{red_object({8, 8, 24, 24})}});
  gst_buffer_add_video_meta_full(frame.get(), GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_FORMAT_BGRx, 32, 32, 1,
                                 video.offset, video.stride);
  EXPECT_EQ(pixel_at(chain.process(std::move(frame)), video, 23, 23), kRed);
}

TEST(Overlay, DrawsOnThePartThatACropMetaShows) {
  const GstVideoInfo whole = rgb_video();
  const GstVideoInfo shown = video_of("format=RGB,width=32,height=32");
  Buffer frame = filled_frame(whole);
  gst_buffer_add_video_meta(frame.get(), GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_FORMAT_RGB, whole.width,
                            whole.height);
  GstVideoCropMeta* crop = gst_buffer_add_video_crop_meta(frame.get());
  crop->x = crop->y = 50;
  crop->width = crop->height = 32;
  attach(frame, shown, {{red_object({8, 8, 24, 24})}});
  frame = Chain("kilnoverlay show-labels=false", shown).process(std::move(frame));
  EXPECT_EQ(pixel_at(frame, whole, 58, 58), kRed);
  EXPECT_EQ(pixel_at(frame, whole, 8, 8), kBlack);
}

TEST(Overlay, CopiesASharedFrameOnlyToDrawOnIt) {
  Chain chain("kilnoverlay", rgb_video());
  for (const bool has_object : {false, true}) {
    const Buffer shared = filled_frame(rgb_video());
    if (has_object) attach(shared, rgb_video(), {{red_object({20, 40, 100, 80})}});
    const Buffer frame = chain.process(Buffer(gst_buffer_ref(shared.get())));
    EXPECT_EQ(gst_buffer_peek_memory(frame.get(), 0) != gst_buffer_peek_memory(shared.get(), 0), has_object);
    EXPECT_EQ(pixel_at(shared, rgb_video(), 20, 40), kBlack);
  }
}

TEST(Overlay, TintsMasksAndClassMaps) {
  FoundObject object = red_object({0, 0, 80, 40});
  object.mask = std::make_shared<Mask>(Mask{2, 1, {0, 1}});
  const Findings findings = {
      .objects = {object},
      .class_map = std::make_shared<ClassMap>(ClassMap{4, 1, 3, {-1, 0, 1, 2}, {0, 48, 160, 200}})};
  const GstVideoInfo video = rgb_video();
  const Buffer frame = drawn("show-labels=false show-boxes=false", video, findings);
  EXPECT_EQ(pixel_at(frame, video, 39, 20), kBlack);
  EXPECT_EQ(pixel_at(frame, video, 40, 20), (Samples{112, 0, 0}));
  EXPECT_EQ(pixel_at(frame, video, 20, 60), kBlack);
  EXPECT_EQ(pixel_at(frame, video, 79, 60), kBlack);  // The background.
  EXPECT_EQ(pixel_at(frame, video, 80, 47), kBlack);
  EXPECT_NE(pixel_at(frame, video, 80, 48), kBlack);
  EXPECT_NE(pixel_at(frame, video, 159, 95), pixel_at(frame, video, 80, 48));
  EXPECT_EQ(bytes_of(drawn("show-labels=false show-boxes=false show-masks=false", video, findings)),
            bytes_of(filled_frame(video)));
}

TEST(Overlay, CaptionsShowEveryPart) {
  const GstVideoInfo video = video_of("format=RGB,width=320,height=96");
  const auto caption = [&](const char* label, const char* parameter, const std::string& properties = "") {
    Buffer frame = filled_frame(video);
    auto* region = gst_buffer_add_video_region_of_interest_meta(frame.get(), label, 4, 40, 80, 40);
    gst_video_region_of_interest_meta_add_param(region, gst_structure_from_string(parameter, nullptr));
    return bytes_of(Chain("kilnoverlay " + properties, video).process(std::move(frame)));
  };
  EXPECT_EQ(caption("car", "object_id, id=12"), caption("car #12", "none"));
  EXPECT_EQ(caption("car", "classification, label=red"), caption("car red", "none"));
  EXPECT_EQ(caption("car", "detection, confidence=0.5"), caption("car 0.50", "none"));
  EXPECT_EQ(caption("car", "detection, confidence=0.5", "show-scores=false"), caption("car", "none"));
  EXPECT_NE(caption("кот", "none"), caption("ток", "none"));
  EXPECT_NE(caption("car", "none", "text-size=30"), caption("car", "none"));
  // Bytes that are not text cost only themselves.
  EXPECT_EQ(caption("a\xFF\uFFFF\nb", "none"), caption("a\uFFFD\uFFFD b", "none"));
  EXPECT_NE(caption("a\xFF", "none"), caption("b\xFF", "none"));
}

TEST(Overlay, TakesAnyBoxOnAnyFrame) {
  for (const char* size : {"width=1,height=1", "width=3,height=5"}) {
    const GstVideoInfo video = video_of(std::string("format=NV12,") + size);
    EXPECT_EQ(bytes_of(drawn("", video, {{object_at({NAN, NAN, NAN, NAN}), object_at({50, 50, 9, 9})}})),
              bytes_of(filled_frame(video)));
    EXPECT_NE(
        bytes_of(drawn("", video, {{object_at({-1e30F, -1e30F, 1e30F, 1e30F}, std::string(9999, 'x'))}})),
        bytes_of(filled_frame(video)));
  }
}

}  // namespace
}  // namespace kiln::gst::test
