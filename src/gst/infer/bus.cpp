#include "gst/infer/bus.h"

namespace kiln::gst {
namespace {

void post(GstElement* element, GstMessageType type, int code, const char* text) {
  // File names and labels may be in any encoding.
  gchar* valid = g_utf8_make_valid(text, -1);
  GError* error = g_error_new_literal(GST_LIBRARY_ERROR, code, valid);
  g_free(valid);
  const auto create = type == GST_MESSAGE_ERROR ? gst_message_new_error : gst_message_new_warning;
  gst_element_post_message(element, create(GST_OBJECT(element), error, nullptr));
  g_error_free(error);
}

}  // namespace

std::string current_error_text() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an unknown exception";
  }
}

void post_current_error(GstElement* element) noexcept {
  try {
    throw;
  } catch (const Error& error) {
    const bool is_users = error.fault() == Fault::kInput || error.fault() == Fault::kCaller;
    post(element, GST_MESSAGE_ERROR, is_users ? GST_LIBRARY_ERROR_SETTINGS : GST_LIBRARY_ERROR_FAILED,
         error.what());
  } catch (const std::exception& error) {
    post(element, GST_MESSAGE_ERROR, GST_LIBRARY_ERROR_FAILED, error.what());
  } catch (...) {
    post(element, GST_MESSAGE_ERROR, GST_LIBRARY_ERROR_FAILED, "an unknown exception");
  }
}

void post_warning(GstElement* element, const std::string& text) {
  post(element, GST_MESSAGE_WARNING, GST_LIBRARY_ERROR_SETTINGS, text.c_str());
}

GstStructure* describe_stats(const StreamStats& stats) {
  gchar* engine_file = g_utf8_make_valid(stats.model ? stats.model->engine_file.c_str() : "", -1);
  // clang-format off
  GstStructure* structure = gst_structure_new("kilninfer-stats",
      "frames", G_TYPE_INT64, static_cast<gint64>(stats.frames),
      "streams", G_TYPE_INT, stats.batcher.streams,
      "batches", G_TYPE_INT64, static_cast<gint64>(stats.batcher.batches),
      "samples", G_TYPE_INT64, static_cast<gint64>(stats.batcher.samples),
      "largest-batch", G_TYPE_INT, stats.batcher.largest_batch,
      "device", G_TYPE_STRING, stats.model ? stats.model->device.c_str() : "",
      "engine-file", G_TYPE_STRING, engine_file, nullptr);
  // clang-format on
  g_free(engine_file);
  return structure;
}

}  // namespace kiln::gst
