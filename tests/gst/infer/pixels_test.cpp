// Which pixels kilninfer's network sees.
#include "gst/infer/rig.h"
#include "gst/regions.h"

namespace kiln::gst {
namespace {

/// One step of a byte, which is what converting from YUV may round by.
constexpr double kOneLevel = 1.0 / 255;

void add_object(GstBuffer* buffer, const Rectangle& box, int class_id, guint64 track = 0) {
  Region* region =
      gst_buffer_add_video_region_of_interest_meta(buffer, "thing", box.x, box.y, box.width, box.height);
  gst_video_region_of_interest_meta_add_param(
      region, gst_structure_new("detection", "gie_unique_id", G_TYPE_INT, 1, "label_id", G_TYPE_INT, class_id,
                                nullptr));
  if (track == 0) return;
  gst_video_region_of_interest_meta_add_param(
      region, gst_structure_new("object_id", "id", G_TYPE_UINT64, track, nullptr));
}

/// A frame whose components each have one value. GStreamer says where they lie.
Owned<GstBuffer> create_flat_frame(const std::string& caps, std::array<uint8_t, 3> components) {
  GstVideoInfo video;
  gst_video_info_from_caps(&video, Owned<GstCaps>(gst_caps_from_string(caps.c_str())).get());
  Owned<GstBuffer> buffer(gst_buffer_new_allocate(nullptr, video.size, nullptr));
  gst_buffer_memset(buffer.get(), 0, 255, video.size);
  GstVideoFrame frame;
  gst_video_frame_map(&frame, &video, buffer.get(), GST_MAP_WRITE);
  for (guint c = 0; c < std::min(3U, GST_VIDEO_FRAME_N_COMPONENTS(&frame)); ++c) {
    for (int y = 0; y < GST_VIDEO_FRAME_COMP_HEIGHT(&frame, c); ++y) {
      uint8_t* row = GST_VIDEO_FRAME_COMP_DATA(&frame, c) + y * GST_VIDEO_FRAME_COMP_STRIDE(&frame, c);
      for (int x = 0; x < GST_VIDEO_FRAME_COMP_WIDTH(&frame, c); ++x) {
        row[x * GST_VIDEO_FRAME_COMP_PSTRIDE(&frame, c)] = components[c];
      }
    }
  }
  gst_video_frame_unmap(&frame);
  return buffer;
}

class InferPixels : public ::testing::Test {
 protected:
  test::TemporaryFolder folder_;
};

TEST_F(InferPixels, ReadsEveryFormatAndColorimetry) {
  struct Case {
    const char* format;
    const char* colorimetry;
    std::array<uint8_t, 3> components;
    double red;
  };
  // Red is Y + 2 (1 - Kr) V, where Kr is the standard's weight of red.
  const auto limited = [](double kr) { return (100 - 16) / 219.0 + 2 * (1 - kr) * (190 - 128) / 224; };
  const std::array<uint8_t, 3> rgb = {153, 40, 90};
  const std::array<uint8_t, 3> yuv = {100, 110, 190};
  const Case cases[] = {{"RGB", "sRGB", rgb, 0.6},
                        {"BGR", "sRGB", rgb, 0.6},
                        {"RGBA", "sRGB", rgb, 0.6},
                        {"RGBx", "sRGB", rgb, 0.6},
                        {"BGRA", "sRGB", rgb, 0.6},
                        {"BGRx", "sRGB", rgb, 0.6},
                        {"GRAY8", "1:4:0:0", rgb, 0.6},
                        {"NV12", "bt601", yuv, limited(0.299)},
                        {"I420", "bt709", yuv, limited(0.2126)},
                        {"YV12", "bt2020", yuv, limited(0.2627)},
                        {"I420", "1:4:0:0", yuv, (100 + 1.402 * (190 - 128)) / 255}};
  Rig rig(write_color_classifier(folder_, "colors"));
  for (const Case& item : cases) {
    const std::string caps = caps_of(item.format, 21, 13) + ",colorimetry=(string)" + item.colorimetry;
    gst_harness_set_src_caps_str(rig.harness, caps.c_str());
    ASSERT_EQ(rig.push(create_flat_frame(caps, item.components)), GST_FLOW_OK) << caps;
    const Owned<GstBuffer> buffer = rig.pull();
    EXPECT_EQ(answers_in(buffer.get()), Words{"red"}) << caps;
    EXPECT_NEAR(score_in(buffer.get()), item.red, kOneLevel) << caps;
  }
}

TEST_F(InferPixels, FollowsTheVideoMetaAndTheCropMeta) {
  Rig rig(write_color_classifier(folder_, "colors"));
  for (const bool is_cropped : {false, true}) {
    // Rows of 40 pixels, of which the meta's picture takes 32 from the third row on.
    Owned<GstBuffer> frame = create_frame(0, {255, 0, 0}, 40, 34);
    paint(frame.get(), 120, is_cropped ? Rectangle{7, 2 + 9, 16, 16} : Rectangle{0, 2, 16, 16}, kGreen);
    gsize offsets[GST_VIDEO_MAX_PLANES] = {2 * 120};
    gint strides[GST_VIDEO_MAX_PLANES] = {120};
    gst_buffer_add_video_meta_full(frame.get(), GST_VIDEO_FRAME_FLAG_NONE, GST_VIDEO_FORMAT_RGB, 32, 32, 1,
                                   offsets, strides);
    if (is_cropped) {
      GstVideoCropMeta* crop = gst_buffer_add_video_crop_meta(frame.get());
      *crop = {crop->meta, 7, 9, 16, 16};
    }
    rig.push(std::move(frame));
    const Owned<GstBuffer> buffer = rig.pull();
    EXPECT_EQ(answers_in(buffer.get()), Words{"green"});
    EXPECT_NEAR(score_in(buffer.get()), 0.8, 1e-5);
  }
}

TEST_F(InferPixels, SecondaryModeClassifiesTheChosenObjects) {
  Rig rig(write_color_classifier(folder_, "colors",
                                 "process-mode=2\noperate-on-gie-id=1\noperate-on-class-ids=9"),
          {{"infer-on-class-ids", "0:2"}});
  gst_harness_set_src_caps_str(rig.harness, caps_of("RGB", 64, 16).c_str());
  Owned<GstBuffer> frame = create_frame(0, kRed, 64, 16);
  const std::array<Rgb, 3> colors = {kRed, kGreen, kBlue};
  for (int index = 0; index < 8; ++index) {
    paint(frame.get(), 192, {8 * index, 0, 8, 16}, colors[index % 3]);
    // The last one passes the frame's edge.
    add_object(frame.get(), {8 * index, 4, index == 7 ? 50 : 8, 8}, index == 3 ? 1 : 2 * (index % 2));
  }
  add_object(frame.get(), {70, 0, 8, 8}, 0);
  rig.push(std::move(frame));
  EXPECT_EQ(answers_in(rig.pull().get()),
            (Words{"red", "green", "blue", "", "green", "blue", "red", "green", ""}));
  EXPECT_EQ(rig.stat("samples"), 7);
}

TEST_F(InferPixels, ATrackKeepsItsAnswerUntilItGrowsOrTheStreamIsFlushed) {
  Rig rig(write_color_classifier(folder_, "colors", "process-mode=2"));
  const auto answer = [&](Rgb color, int side) {
    Owned<GstBuffer> frame = create_frame(0, color);
    add_object(frame.get(), {0, 0, side, side}, 0, 7);
    rig.push(std::move(frame));
    return answers_in(rig.pull().get()).at(0);
  };
  EXPECT_EQ(answer(kRed, 12), "red");
  EXPECT_EQ(answer(kGreen, 13), "red");
  EXPECT_EQ(answer(kGreen, 14), "green");
  rig.flush();
  EXPECT_EQ(answer(kBlue, 14), "blue");
}

TEST_F(InferPixels, AnAsynchronousAnswerComesOnALaterFrame) {
  Rig rig(write_color_classifier(folder_, "colors", "process-mode=2\nclassifier-async-mode=1"));
  Words answers = {""};
  for (int index = 0; answers[0].empty(); ++index) {
    Owned<GstBuffer> frame = create_frame(index, index == 0 ? kBlue : kRed);
    add_object(frame.get(), {2, 2, 8, 8}, 0, 7);
    rig.push(std::move(frame));
    answers = answers_in(rig.pull().get());
  }
  EXPECT_EQ(answers, Words{"blue"});
}

}  // namespace
}  // namespace kiln::gst
