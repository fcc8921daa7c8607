// The sections that end a detector.
#pragma once

#include "importers/darknet/cfg.h"
#include "importers/darknet/network.h"

namespace kiln::darknet {

/// Each records its Head, and gives Darknet's activated values in the layout of its input.
ValueId add_yolo(Section& section, Network& network);
ValueId add_region(Section& section, Network& network);

/// The JSON of the metadata "yolo_heads", from which decoders work.
std::string describe_heads(const std::vector<Head>& heads, const Graph& graph);

}  // namespace kiln::darknet
