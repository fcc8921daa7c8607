// A Darknet weights file is a header and then bare floats: only the cfg says what they are.
#pragma once

#include <optional>
#include <span>

#include "importers/format.h"

namespace kiln::darknet {

/// A constant of the graph that is still to be filled.
struct WeightSlot {
  std::string layer;
  ValueId value = 0;
  /// Random weights are uniform within `spread` of `centre`.
  float centre = 0;
  float spread = 0;
};

/// Nothing unless `bytes` start as a weights file does.
std::optional<size_t> weights_header_size(std::string_view bytes);

/// Fills the slots, which are in the file's order and have their shapes, from the source's weights file or as
/// its `missing_weights` says. Returns the hash of the file, if there is one.
std::string load_weights(const ModelSource& source, std::span<const WeightSlot> slots, Graph& graph);

}  // namespace kiln::darknet
