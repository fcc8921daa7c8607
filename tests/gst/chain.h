// Frames and findings for the tests of the metadata and the overlay.
#pragma once

#include <gst/check/gstharness.h>

#include <memory>

#include "gst/meta.h"

namespace kiln::gst::test {

struct Release {
  void operator()(GstBuffer* buffer) const { gst_buffer_unref(buffer); }
  void operator()(GstHarness* harness) const { gst_harness_teardown(harness); }
};
using Buffer = std::unique_ptr<GstBuffer, Release>;

inline GstVideoInfo video_of(const std::string& fields) {
  GstCaps* caps = gst_caps_from_string(("video/x-raw,framerate=30/1," + fields).c_str());
  GstVideoInfo video;
  gst_video_info_from_caps(&video, caps);
  gst_caps_unref(caps);
  return video;
}

inline Buffer filled_frame(const GstVideoInfo& video, uint8_t byte = 0) {
  Buffer frame(gst_buffer_new_allocate(nullptr, video.size, nullptr));
  gst_buffer_memset(frame.get(), 0, byte, video.size);
  return frame;
}

inline FoundObject object_at(Box box, std::string label = "cat", int class_id = 0) {
  return {{class_id, 0.75F, box, std::move(label)}};
}

/// As a network whose gie-unique-id is 7.
inline void attach(const Buffer& frame, const GstVideoInfo& video, Findings findings,
                   std::optional<int> parent = {}) {
  const RegionFindings region = {parent, std::move(findings)};
  attach_findings(frame.get(), video, {.id = 7}, std::span(&region, 1));
}

/// A chain of elements that frames are sent through, one by one.
class Chain {
 public:
  Chain(const std::string& description, const GstVideoInfo& video)
      : harness_(gst_harness_new_parse(description.c_str())) {
    set_video(video);
  }

  void set_video(const GstVideoInfo& video) {
    gst_harness_set_src_caps(harness_.get(), gst_video_info_to_caps(&video));
  }

  Buffer process(Buffer frame) { return Buffer(gst_harness_push_and_pull(harness_.get(), frame.release())); }

 private:
  std::unique_ptr<GstHarness, Release> harness_;
};

}  // namespace kiln::gst::test
