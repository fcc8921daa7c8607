// kilnoverlay: draws a frame's metadata on the frame.
//
//     gst-launch-1.0 filesrc location=in.mp4 ! decodebin ! kilninfer config-file-path=detector.txt !
//         kilnoverlay ! x264enc ! mp4mux ! filesink location=out.mp4
#include "gst/overlay/element.h"

#include <gst/video/gstvideofilter.h>

#include <algorithm>
#include <mutex>

#include "gst/colorimetry.h"
#include "gst/meta.h"
#include "gst/overlay/font_lettering.h"

namespace kiln::gst {
namespace {

constexpr const char* kCaps = GST_VIDEO_CAPS_MAKE(
    "{ NV12, I420, RGB, BGR, RGBA, BGRx, GRAY8, NV21, YV12, Y42B, Y444, YUY2, UYVY, BGRA, RGBx }");
constexpr const char* kDefaultFont = "sans-serif";
constexpr int kLargestSize = 256;

enum Property { kLineWidth = 1, kTextSize, kFont, kShowBoxes, kShowLabels, kShowScores, kShowMasks };

struct Settings {
  /// Both are 0 to follow the frame's size.
  int text_size = 0;
  AnnotationStyle style = {.line_width = 0};
  std::string font = kDefaultFont;
};

struct State {
  std::mutex mutex;
  Settings settings;
  /// The streaming thread's own.
  std::optional<FontLettering> lettering;
};

struct KilnOverlay {
  GstVideoFilter filter;
  State* state;
};

struct KilnOverlayClass {
  GstVideoFilterClass filter_class;
};

// NOLINTNEXTLINE(readability-identifier-naming,bugprone-*,modernize-*)
G_DEFINE_TYPE(KilnOverlay, kiln_overlay, GST_TYPE_VIDEO_FILTER)

State& state_of(gpointer element) { return *static_cast<KilnOverlay*>(element)->state; }

/// The part of the frame that the caps describe, which with a crop meta is not all of it.
Canvas canvas_of(GstVideoFrame& frame, const GstVideoInfo& video) {
  const GstVideoCropMeta* crop = gst_buffer_get_video_crop_meta(frame.buffer);
  const int left = crop != nullptr ? std::min<guint>(crop->x, frame.info.width) : 0;
  const int top = crop != nullptr ? std::min<guint>(crop->y, frame.info.height) : 0;
  Canvas canvas = {.width = std::min(video.width, frame.info.width - left),
                   .height = std::min(video.height, frame.info.height - top),
                   .model = GST_VIDEO_INFO_IS_RGB(&video) ? Canvas::Model::kRgb : Canvas::Model::kYuv,
                   .matrix = matrix_of(video),
                   .is_full_range = GST_VIDEO_INFO_IS_GRAY(&video) || is_full_range(video)};
  for (guint c = 0; c < GST_VIDEO_FRAME_N_COMPONENTS(&frame); ++c) {
    Canvas::Channel& channel = canvas.channels[c];
    channel = {GST_VIDEO_FRAME_COMP_DATA(&frame, c), GST_VIDEO_FRAME_COMP_STRIDE(&frame, c),
               GST_VIDEO_FRAME_COMP_PSTRIDE(&frame, c), static_cast<int>(video.finfo->w_sub[c]),
               static_cast<int>(video.finfo->h_sub[c])};
    channel.data +=
        (top >> channel.y_shift) * channel.row_stride + (left >> channel.x_shift) * channel.sample_stride;
  }
  return canvas;
}

void draw(State& state, GstVideoFrame& frame, const GstVideoInfo& video) {
  std::unique_lock lock(state.mutex);
  Settings settings = state.settings;
  lock.unlock();
  const Canvas canvas = canvas_of(frame, video);
  const int scale = annotation_scale(canvas.width, canvas.height);
  if (settings.style.line_width == 0) settings.style.line_width = scale + 1;
  if (settings.text_size == 0) settings.text_size = std::min(7 * (scale + 1), kLargestSize);
  if (!state.lettering || state.lettering->size() != settings.text_size ||
      state.lettering->family() != settings.font) {
    state.lettering.emplace(settings.font, settings.text_size);
  }
  draw_annotations(canvas, read_annotations(frame.buffer, video), settings.style, *state.lettering);
}

GstFlowReturn transform_frame(GstVideoFilter* filter, GstVideoFrame* frame) {
  try {
    draw(state_of(filter), *frame, filter->in_info);
    return GST_FLOW_OK;
  } catch (const std::exception& error) {
    GST_ELEMENT_ERROR(filter, LIBRARY, FAILED, ("%s", error.what()), (nullptr));
    return GST_FLOW_ERROR;
  }
}

/// Mapping a frame for writing copies it if it is shared, as a decoder's reference frames are.
GstFlowReturn transform_if_annotated(GstBaseTransform* transform, GstBuffer* buffer) {
  if (!has_annotations(buffer)) return GST_FLOW_OK;
  return GST_BASE_TRANSFORM_CLASS(kiln_overlay_parent_class)->transform_ip(transform, buffer);
}

void set_property(GObject* object, guint id, const GValue* value, GParamSpec* spec) {
  State& state = state_of(object);
  const std::scoped_lock lock(state.mutex);
  AnnotationStyle& style = state.settings.style;
  switch (id) {
    case kLineWidth: style.line_width = g_value_get_int(value); break;
    case kTextSize: state.settings.text_size = g_value_get_int(value); break;
    case kFont:
      state.settings.font = g_value_get_string(value) != nullptr ? g_value_get_string(value) : kDefaultFont;
      break;
    case kShowBoxes: style.shows_boxes = g_value_get_boolean(value); break;
    case kShowLabels: style.shows_captions = g_value_get_boolean(value); break;
    case kShowScores: style.shows_scores = g_value_get_boolean(value); break;
    case kShowMasks: style.shows_masks = g_value_get_boolean(value); break;
    default: G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
  }
}

void get_property(GObject* object, guint id, GValue* value, GParamSpec* spec) {
  State& state = state_of(object);
  const std::scoped_lock lock(state.mutex);
  const AnnotationStyle& style = state.settings.style;
  switch (id) {
    case kLineWidth: g_value_set_int(value, style.line_width); break;
    case kTextSize: g_value_set_int(value, state.settings.text_size); break;
    case kFont: g_value_set_string(value, state.settings.font.c_str()); break;
    case kShowBoxes: g_value_set_boolean(value, style.shows_boxes); break;
    case kShowLabels: g_value_set_boolean(value, style.shows_captions); break;
    case kShowScores: g_value_set_boolean(value, style.shows_scores); break;
    case kShowMasks: g_value_set_boolean(value, style.shows_masks); break;
    default: G_OBJECT_WARN_INVALID_PROPERTY_ID(object, id, spec);
  }
}

void install_properties(GObjectClass* object_class) {
  // NOLINTNEXTLINE(bugprone-suspicious-enum-usage): GStreamer extends GLib's flags.
  constexpr auto kFlags =
      static_cast<GParamFlags>(G_PARAM_READWRITE | G_PARAM_STATIC_STRINGS | GST_PARAM_MUTABLE_PLAYING);
  const auto add_size = [&](Property id, const char* name, const char* help) {
    g_object_class_install_property(object_class, id,
                                    g_param_spec_int(name, name, help, 0, kLargestSize, 0, kFlags));
  };
  const auto add_switch = [&](Property id, const char* name, const char* help) {
    g_object_class_install_property(object_class, id, g_param_spec_boolean(name, name, help, TRUE, kFlags));
  };
  add_size(kLineWidth, "line-width", "The width of a box's lines, in pixels; 0 follows the frame's size");
  add_size(kTextSize, "text-size", "The size of the font, in pixels; 0 follows the frame's size");
  g_object_class_install_property(
      object_class, kFont, g_param_spec_string("font", "font", "The font's family", kDefaultFont, kFlags));
  add_switch(kShowBoxes, "show-boxes", "Draw each object's box");
  add_switch(kShowLabels, "show-labels", "Write each object's label, track and classifiers' answers");
  add_switch(kShowScores, "show-scores", "Write each object's score in its label");
  add_switch(kShowMasks, "show-masks", "Paint instance masks and class maps");
}

void finalize(GObject* object) {
  delete &state_of(object);
  G_OBJECT_CLASS(kiln_overlay_parent_class)->finalize(object);
}

void kiln_overlay_init(KilnOverlay* self) { self->state = new State; }

void kiln_overlay_class_init(KilnOverlayClass* self) {
  GObjectClass* object_class = G_OBJECT_CLASS(self);
  object_class->set_property = set_property;
  object_class->get_property = get_property;
  object_class->finalize = finalize;
  install_properties(object_class);

  GstElementClass* element_class = GST_ELEMENT_CLASS(self);
  gst_element_class_set_static_metadata(element_class, "Tensorkiln overlay", "Filter/Editor/Video",
                                        "Draws the boxes, labels and masks in a frame's metadata",
                                        "Tensorkiln");
  GstCaps* caps = gst_caps_from_string(kCaps);
  gst_element_class_add_pad_template(element_class,
                                     gst_pad_template_new("sink", GST_PAD_SINK, GST_PAD_ALWAYS, caps));
  gst_element_class_add_pad_template(element_class,
                                     gst_pad_template_new("src", GST_PAD_SRC, GST_PAD_ALWAYS, caps));
  gst_caps_unref(caps);

  GST_BASE_TRANSFORM_CLASS(self)->transform_ip = transform_if_annotated;
  self->filter_class.transform_frame_ip = transform_frame;
}

}  // namespace

bool register_overlay(GstPlugin* plugin) {
  return gst_element_register(plugin, "kilnoverlay", GST_RANK_NONE, kiln_overlay_get_type()) == TRUE;
}

}  // namespace kiln::gst
