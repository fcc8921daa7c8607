// The types of layer that are supported.
#pragma once

#include "importers/caffe/layer.h"

namespace kiln::caffe {

struct LayerKind {
  std::string_view type;
  /// Gives a value for each top, and may give more than the prototxt asks for.
  ValueIds (*convert)(Layer& layer);
  Arity bottoms = {1, 1};
  size_t most_tops = 1;
};

// A file for each family.
std::span<const LayerKind> arithmetic_layers();
std::span<const LayerKind> filter_layers();
std::span<const LayerKind> movement_layers();
std::span<const LayerKind> ssd_layers();

/// Null if the type is not supported.
const LayerKind* find_layer_kind(std::string_view type);

/// Fails with every type that is not supported, and where each is.
void check_support(std::span<const LayerText> layers);

}  // namespace kiln::caffe
