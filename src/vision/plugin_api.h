#pragma once

#include "kiln/error.h"

/// Marks what the shared library exports for the GStreamer plugin alone, which is always built with it.
/// It is no part of the public API.
#define KILN_PLUGIN_API KILN_API
