#include "gst/infer/frame.h"

#include <fmt/core.h>

#include "gst/colorimetry.h"
#include "gst/meta.h"
#include "vision/streams/frame_part.h"

namespace kiln::gst {
namespace {

PixelFormat format_of(const GstVideoInfo& video) {
  switch (GST_VIDEO_INFO_FORMAT(&video)) {
    case GST_VIDEO_FORMAT_NV12: return PixelFormat::kNv12;
    case GST_VIDEO_FORMAT_I420:
    case GST_VIDEO_FORMAT_YV12: return PixelFormat::kI420;
    case GST_VIDEO_FORMAT_RGB: return PixelFormat::kRgb;
    case GST_VIDEO_FORMAT_BGR: return PixelFormat::kBgr;
    case GST_VIDEO_FORMAT_RGBA:
    case GST_VIDEO_FORMAT_RGBx: return PixelFormat::kRgba;
    case GST_VIDEO_FORMAT_BGRA:
    case GST_VIDEO_FORMAT_BGRx: return PixelFormat::kBgrx;
    case GST_VIDEO_FORMAT_GRAY8: return PixelFormat::kGray8;
    default: throw Error(Fault::kInput, fmt::format("cannot read {} frames", GST_VIDEO_INFO_NAME(&video)));
  }
}

}  // namespace

GstCaps* create_frame_caps() {
  return gst_caps_from_string(
      GST_VIDEO_CAPS_MAKE("{ NV12, I420, YV12, RGB, BGR, RGBA, RGBx, BGRA, BGRx, GRAY8 }"));
}

BufferFrame::BufferFrame(Owned<GstBuffer> buffer, const GstVideoInfo& video)
    : buffer_(std::move(buffer)), video_(video) {}

BufferFrame::~BufferFrame() { unmap(); }

void BufferFrame::unmap() {
  if (mapped_) gst_video_frame_unmap(&*mapped_);
  mapped_.reset();
}

Frame BufferFrame::pixels() {
  GstVideoFrame mapped;
  if (!gst_video_frame_map(&mapped, &video_, buffer_.get(), GST_MAP_READ)) {
    throw Error(Fault::kInput,
                fmt::format("cannot read a buffer of {} bytes as a {}x{} {} frame, which takes {}",
                            gst_buffer_get_size(buffer_.get()), video_.width, video_.height,
                            GST_VIDEO_INFO_NAME(&video_), video_.size));
  }
  mapped_ = mapped;

  Frame frame = {.format = format_of(video_),
                 .width = GST_VIDEO_FRAME_WIDTH(&mapped),
                 .height = GST_VIDEO_FRAME_HEIGHT(&mapped),
                 .matrix = matrix_of(video_),
                 .is_full_range = is_full_range(video_)};
  for (guint plane = 0; plane < GST_VIDEO_FRAME_N_PLANES(&mapped); ++plane) {
    frame.planes[plane] = {static_cast<const uint8_t*>(GST_VIDEO_FRAME_PLANE_DATA(&mapped, plane)),
                           GST_VIDEO_FRAME_PLANE_STRIDE(&mapped, plane)};
  }
  if (GST_VIDEO_INFO_FORMAT(&video_) == GST_VIDEO_FORMAT_YV12) std::swap(frame.planes[1], frame.planes[2]);

  // A video meta may describe more than the caps' picture.
  Rectangle shown = {0, 0, video_.width, video_.height};
  if (const GstVideoCropMeta* crop = gst_buffer_get_video_crop_meta(buffer_.get())) {
    shown = {static_cast<int>(crop->x), static_cast<int>(crop->y), static_cast<int>(crop->width),
             static_cast<int>(crop->height)};
  }
  return view_part(frame, shown);
}

std::vector<KnownObject> BufferFrame::objects() const { return read_known_objects(buffer_.get(), video_); }

Owned<GstBuffer> BufferFrame::take_buffer() {
  unmap();
  return std::move(buffer_);
}

}  // namespace kiln::gst
