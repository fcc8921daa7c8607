#pragma once

#include <gst/gst.h>

namespace kiln::gst {

bool register_overlay(GstPlugin* plugin);

}  // namespace kiln::gst
