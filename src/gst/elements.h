#pragma once

#include <gst/gst.h>

namespace kiln::gst {

/// Registers the elements and their metadata. `plugin` is null in a program that links them itself.
bool register_elements(GstPlugin* plugin);

}  // namespace kiln::gst
