#include "importers/caffe/layer_kinds.h"

#include <fmt/format.h>

namespace kiln::caffe {

const LayerKind* find_layer_kind(std::string_view type) {
  const std::string key = type_key(type);
  for (const auto family : {arithmetic_layers(), filter_layers(), movement_layers(), ssd_layers()}) {
    for (const LayerKind& kind : family) {
      if (type_key(kind.type) == key) return &kind;
    }
  }
  return nullptr;
}

void check_support(std::span<const LayerText> layers) {
  std::map<std::string, std::vector<const LayerText*>> unsupported;
  for (const LayerText& layer : layers) {
    if (find_layer_kind(layer.type) == nullptr) unsupported[layer.type].push_back(&layer);
  }
  std::vector<std::string> items;
  for (const auto& [type, uses] : unsupported) {
    items.push_back(fmt::format("{} ('{}' on line {}{})", type, uses[0]->name, uses[0]->block->line,
                                uses.size() > 1 ? fmt::format(", and {} more", uses.size() - 1) : ""));
  }
  if (!items.empty()) fail("these layer types are not supported: {}", fmt::join(items, "; "));
}

}  // namespace kiln::caffe
