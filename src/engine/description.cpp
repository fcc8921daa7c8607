// Finding tensors and layers by name.
#include "kiln/description.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/error.h"

namespace kiln {
namespace {

enum class Reach { kPart, kWhole };

/// How many characters must be changed, added or dropped for `wanted` to be a part of `name`, or all of it.
size_t distance_to(Reach reach, std::string_view wanted, std::string_view name) {
  std::vector<size_t> costs(wanted.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  size_t best = costs.back();
  for (const char next : name) {
    size_t diagonal = reach == Reach::kWhole ? costs[0]++ : 0;
    for (size_t i = 1; i < costs.size(); ++i) {
      const size_t changed = diagonal + (wanted[i - 1] == next ? 0 : 1);
      diagonal = std::exchange(costs[i], std::min({changed, costs[i] + 1, costs[i - 1] + 1}));
    }
    best = std::min(best, costs.back());
  }
  return reach == Reach::kWhole ? costs.back() : best;
}

[[noreturn]] void fail_to_find(const Description& description, std::string_view kind,
                               std::string_view wanted) {
  constexpr size_t kComparedCharacters = 200;
  constexpr size_t kSuggestions = 3;
  const std::string_view start = wanted.substr(0, kComparedCharacters);
  std::set<std::tuple<size_t, size_t, std::string_view>> ranked;
  const auto rank = [&](std::string_view name) {
    const size_t distance = distance_to(Reach::kPart, start, name);
    if (2 * distance < start.size()) ranked.emplace(distance, distance_to(Reach::kWhole, start, name), name);
  };
  for (const LayerTensor& tensor : description.tensors) {
    rank(tensor.name);
    std::ranges::for_each(tensor.source_names, rank);
  }
  for (const LayerInfo& layer : description.layers) {
    rank(layer.name);
    std::ranges::for_each(layer.source_layers, rank);
  }
  std::vector<std::string_view> nearest;
  for (const auto& [to_part, to_whole, name] : ranked) {
    if (nearest.size() < kSuggestions) nearest.push_back(name);
  }
  fail(Fault::kCaller, "there is no {} called '{}'{}", kind, wanted,
       nearest.empty() ? "" : fmt::format("; near to that: '{}'", fmt::join(nearest, "', '")));
}

/// An item's own name wins over another's `sources`. Of several that stand for a source, the last has its
/// result.
template <class Item>
std::optional<size_t> find_named(const std::vector<Item>& items, std::vector<std::string> Item::*sources,
                                 std::string_view name) {
  if (const auto own = std::ranges::find(items, name, &Item::name); own != items.end())
    return own - items.begin();
  for (size_t i = items.size(); i-- > 0;) {
    if (std::ranges::count(items[i].*sources, name) > 0) return i;
  }
  return std::nullopt;
}

}  // namespace

size_t Description::tensor_index(std::string_view name) const {
  if (const auto tensor = find_named(tensors, &LayerTensor::source_names, name)) return *tensor;
  // One layer of the model may have become several, of which the first has its name.
  const auto has_result = [&](const LayerInfo& layer) {
    return std::ranges::count(layer.source_layers, name) > 0;
  };
  auto layer = std::find_if(layers.rbegin(), layers.rend(), has_result);
  if (layer == layers.rend())
    layer = std::ranges::find(layers.rbegin(), layers.rend(), name, &LayerInfo::name);
  if (layer != layers.rend() && !layer->outputs.empty()) {
    if (const auto result = find_named(tensors, &LayerTensor::source_names, layer->outputs[0].name))
      return *result;
  }
  fail_to_find(*this, "tensor", name);
}

size_t Description::layer_index(std::string_view name) const {
  if (const auto layer = find_named(layers, &LayerInfo::source_layers, name)) return *layer;
  const auto tensor = find_named(tensors, &LayerTensor::source_names, name);
  if (!tensor) fail_to_find(*this, "layer", name);
  const std::optional<size_t>& layer = tensors[*tensor].layer;
  if (!layer)
    fail(Fault::kCaller, "no one layer computes '{}': it is an input, or joins the results of several", name);
  return *layer;
}

}  // namespace kiln
