// Results as GStreamer metadata. docs/gstreamer.md describes the structures.
#pragma once

#include <gst/video/video.h>

#include <span>

#include "vision/streams/frame_objects.h"

namespace kiln::gst {

/// Once, when the plugin is loaded.
void register_metas();

/// The buffer's regions of interest, whoever attached them.
std::vector<KnownObject> read_known_objects(GstBuffer* buffer);

/// The buffer is writable. `config` is the one that the findings were made with.
void attach_findings(GstBuffer* buffer, const GstVideoInfo& video, const InferConfig& config,
                     std::span<const RegionFindings> regions);

}  // namespace kiln::gst
