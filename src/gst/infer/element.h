// kilninfer runs the network of an nvinfer config on a video stream, and attaches the results to its buffers.
// Elements with the same engine share it, and their frames are batched together.
//
//   gst-launch-1.0 filesrc location=in.mp4 ! decodebin ! kilninfer config-file-path=config.txt ! fakesink
#pragma once

#include <gst/gst.h>

namespace kiln::gst {

bool register_infer(GstPlugin* plugin);

}  // namespace kiln::gst
