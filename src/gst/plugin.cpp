// What GStreamer looks for in libgstkiln.so.
#include "gst/elements.h"

// GST_PLUGIN_DEFINE takes the name of the source package from this macro.
#define PACKAGE "tensorkiln"

namespace {

gboolean initialize(GstPlugin* plugin) { return kiln::gst::register_elements(plugin); }

}  // namespace

// GStreamer knows licences by a fixed list of names. 1.20 is the oldest release that may load the plugin.
GST_PLUGIN_DEFINE(1, 20, kiln, "Neural network inference with Tensorkiln", initialize, KILN_VERSION,
                  "Apache 2.0", "Tensorkiln", "Unknown package origin")
