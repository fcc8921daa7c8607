// TensorRT names a Caffe tensor after its blob, as the importer does. Of the layers that write one blob in
// place only the last has that name, and the others are known by their positions.
#include "graph/ops/convolution.h"
#include "graph/ops/elementwise.h"
#include "graph/ops/matrix.h"
#include "quant/tables/scheme.h"

namespace kiln::tables {
namespace {

using enum Meaning::Kind;

struct Layer {
  ValueId output = 0;
  /// TensorRT's, where the graph tells it for sure.
  std::string_view type;
};

std::vector<Layer> tensorrt_layers(const Graph& model) {
  std::vector<Layer> layers;
  for (const std::span<const Node> nodes : source_layers(model)) {
    const Op& op = nodes.back().op;
    const Unary* unary = op.as<Unary>();
    if (unary != nullptr && unary->activation.is_identity()) continue;  // Dropout makes no layer.
    Layer& layer = layers.emplace_back(Layer{nodes.back().outputs[0]});
    if (op.as<Conv>() != nullptr) layer.type = "Convolution";
    if (op.as<Linear>() != nullptr) layer.type = "FullyConnected";
  }
  return layers;
}

/// By name. Empty if any lands where it cannot be: some versions make no layer, or several, of one of
/// Caffe's.
std::map<std::string, ValueId> place_unnamed(const Entries& entries, const Graph& model) {
  const std::vector<Layer> layers = tensorrt_layers(model);
  std::set<std::string_view> listed;
  for (const Entry& entry : entries.tensors) listed.insert(entry.name);
  std::map<std::string, ValueId> places;
  for (const Entry& entry : entries.tensors) {
    const std::optional<Unnamed> unnamed = Unnamed::parse(entry.name);
    if (!unnamed) continue;
    if (unnamed->position >= layers.size()) return {};
    const Layer& layer = layers[unnamed->position];
    if (!unnamed->may_be(layer.type) || listed.contains(model.values[layer.output].name)) return {};
    places[entry.name] = layer.output;
  }
  return places;
}

}  // namespace

Scheme caffe_scheme(const Entries& entries, const Graph& model) {
  Scheme by_name = scheme_of_names(model);
  // Positions alone would fit any network, so they count only beside names that are the model's.
  const auto is_known_blob = [&](const Entry& entry) {
    const Meaning meaning = by_name.meaning_of(entry.name);
    return meaning.kind == kTensor && std::ranges::count(model.inputs, meaning.tensor, &Port::value) == 0;
  };
  if (model.inputs.size() != 1 || std::ranges::none_of(entries.tensors, is_known_blob)) return by_name;
  return {by_name.name, [by_name, places = place_unnamed(entries, model)](const std::string& name) {
            const auto place = places.find(name);
            return place == places.end() ? by_name.meaning_of(name) : Meaning{kTensor, place->second};
          }};
}

}  // namespace kiln::tables
