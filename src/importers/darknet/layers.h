// What each kind of section computes.
#pragma once

#include "graph/ops/elementwise.h"
#include "importers/darknet/cfg.h"
#include "importers/darknet/network.h"

namespace kiln::darknet {

struct LayerKind {
  /// The section's type, and the other spelling of it if there is one.
  std::string_view type;
  std::string_view alias;
  /// What the layer's name starts with.
  std::string_view prefix;
  /// Adds the layer's nodes, at least one, and gives the last one's output.
  ValueId (*add)(Section& section, Network& network);
};

/// Null if it is not supported.
const LayerKind* find_layer_kind(std::string_view type);
std::optional<Activation> find_activation(std::string_view name);

}  // namespace kiln::darknet
