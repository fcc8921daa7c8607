// What kilninfer tells the application.
#pragma once

#include <gst/gst.h>

#include "vision/streams/stream.h"

namespace kiln::gst {

/// The message of the exception that is being handled.
std::string current_error_text();

/// Posts the exception that is being handled.
void post_current_error(GstElement* element) noexcept;
void post_warning(GstElement* element, const std::string& text);

/// Runs a callback's body, which GStreamer's C frames must never be unwound for. If it fails, the cause is
/// posted and the result is `otherwise`.
template <class Result, class Body>
Result guarded(GstElement* element, Result otherwise, const Body& body) noexcept {
  try {
    return body();
  } catch (...) {
    post_current_error(element);
    return otherwise;
  }
}

template <class Body>
void guarded(GstElement* element, const Body& body) noexcept {
  guarded(element, false, [&] {
    body();
    return true;
  });
}

/// The caller owns it.
GstStructure* describe_stats(const StreamStats& stats);

}  // namespace kiln::gst
