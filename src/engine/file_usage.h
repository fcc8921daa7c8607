// Where every byte of an engine file goes.
#pragma once

#include "engine/engine_file.h"
#include "kiln/description.h"

namespace kiln {

FileUsage file_usage(const EngineContents& contents);

struct OwnedConstant {
  ValueId value = 0;
  /// The first node that reads it; empty if none does.
  std::string layer;
};

/// In the order of their first use, which is that of FileUsage::weights.
std::vector<OwnedConstant> list_constants(const Graph& graph);

}  // namespace kiln
