// Where every byte of an engine file goes.
#pragma once

#include "engine/engine_file.h"
#include "kiln/description.h"

namespace kiln {

FileUsage file_usage(const EngineContents& contents);

struct OwnedConstant {
  ValueId value = 0;
  /// The first node that reads it, or the weights that it stands for; empty if none does.
  std::string layer;
  /// The Dequantize that makes weights of it, if that is how it is first read.
  const Node* dequantize = nullptr;
};

/// Whether a node only says what 8-bit weights stand for.
bool dequantizes_weights(const Graph& graph, const Node& node);

/// In the order of their first use, which is that of FileUsage::weights.
std::vector<OwnedConstant> list_constants(const Graph& graph);

}  // namespace kiln
