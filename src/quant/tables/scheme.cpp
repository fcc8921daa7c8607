#include "quant/tables/scheme.h"

#include <charconv>
#include <unordered_map>

namespace kiln::tables {
namespace {

using enum Meaning::Kind;

constexpr std::string_view kFirstOutput = ":0";

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// What TensorRT's parsers add to a network: constants, broadcasts, shuffles and casts.
bool is_made_by_parser(std::string_view name) {
  return name.starts_with("(Unnamed ") || name.starts_with("ONNXTRT_") || name.ends_with("_output");
}

/// Which values depend on the contents of the model's inputs.
std::vector<bool> find_activations(const Graph& model) {
  std::vector<bool> is_activation(model.values.size());
  for (const Port& port : model.inputs) is_activation[port.value] = true;
  for (const Node& node : model.nodes) {
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return is_activation[id]; })) continue;
    for (const ValueId id : node.outputs) is_activation[id] = true;
  }
  return is_activation;
}

std::string format_name(const Graph& model) {
  static const std::map<std::string, std::string> kNames = {
      {"caffe", "Caffe"}, {"onnx", "ONNX"}, {"uff", "UFF"}};
  const auto format = model.metadata.find("format");
  const auto known = format == model.metadata.end() ? kNames.end() : kNames.find(format->second);
  return known == kNames.end() ? "the model's own" : known->second;
}

}  // namespace

std::optional<Unnamed> Unnamed::parse(std::string_view name) {
  const bool counts_tensors = take(name, "(Unnamed ITensor* ");
  if (!counts_tensors && !take(name, "(Unnamed Layer* ")) return {};
  size_t number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  if (error != std::errc()) return {};
  name.remove_prefix(end - name.data());
  if (counts_tensors) return name == ")" && number > 0 ? std::optional(Unnamed{number - 1}) : std::nullopt;
  if (!take(name, ") [") || !(name.ends_with("]_output") || name.ends_with("]_output_0"))) return {};
  std::string type(name.substr(0, name.find(']')));
  std::erase(type, ' ');
  return type.empty() ? std::nullopt : std::optional(Unnamed{number, std::move(type)});
}

bool Unnamed::may_be(std::string_view layer_type) const {
  return type.empty() || layer_type.empty() || type.starts_with(layer_type) ||
         (layer_type == "Activation" && type.starts_with("Plugin"));
}

std::vector<std::span<const Node>> source_layers(const Graph& model) {
  std::vector<std::span<const Node>> layers;
  for (auto first = model.nodes.begin(); first != model.nodes.end();) {
    const auto last = std::find_if(first, model.nodes.end(), [&](const Node& node) {
      return node.source_layers != first->source_layers;
    });
    layers.emplace_back(first, last);
    first = last;
  }
  return layers;
}

Scheme scheme_of_names(const Graph& model) {
  const std::vector<bool> is_activation = find_activations(model);
  std::unordered_map<std::string, Meaning> meanings;
  for (ValueId id = 0; id < std::ssize(model.values); ++id) {
    const std::string& name = model.values[id].name;
    if (name.empty()) continue;
    if (is_activation[id]) {
      meanings[name] = {kTensor, id};
    } else {
      meanings.emplace(name, Meaning{kExtra});
    }
  }
  return {format_name(model), [meanings = std::move(meanings)](const std::string& name) -> Meaning {
            if (const auto same = meanings.find(name); same != meanings.end()) return same->second;
            const auto twin =
                meanings.find(name.ends_with(kFirstOutput) ? name.substr(0, name.size() - kFirstOutput.size())
                                                           : name + std::string(kFirstOutput));
            if (twin == meanings.end()) return {is_made_by_parser(name) ? kExtra : kUnknown};
            return {.kind = twin->second.kind, .tensor = twin->second.tensor, .is_fallback = true};
          }};
}

}  // namespace kiln::tables
