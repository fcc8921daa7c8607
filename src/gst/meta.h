// Results as GStreamer metadata. docs/gstreamer.md describes the structures.
#pragma once

#include <gst/video/video.h>

#include <span>

#include "vision/annotations.h"
#include "vision/streams/frame_objects.h"

namespace kiln::gst {

/// Once, when the plugin is loaded.
void register_metas();

/// The buffer's regions of interest, whoever attached them. One whose id is not its own is listed under the
/// id that attach_findings() will give it.
std::vector<KnownObject> read_known_objects(GstBuffer* buffer, const GstVideoInfo& video);

bool has_annotations(GstBuffer* buffer);

/// All that the buffer's metadata has to show. It points into the buffer.
Annotations read_annotations(GstBuffer* buffer, const GstVideoInfo& video);

/// The buffer is writable. `config` is the one that the findings were made with. Returns the id that each
/// object got.
std::vector<int> attach_findings(GstBuffer* buffer, const GstVideoInfo& video, const InferConfig& config,
                                 std::span<const RegionFindings> regions);

}  // namespace kiln::gst
