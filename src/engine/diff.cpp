#include "kiln/diff.h"

#include <fmt/ranges.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/evictable_file.h"
#include "base/tensor.h"
#include "engine/engine_state.h"
#include "engine/file_usage.h"
#include "engine/tensor_list.h"
#include "graph/ops/quantization.h"

namespace kiln {
namespace {

using nlohmann::json;
using Change = EngineDiff::Change;
using WeightChange = EngineDiff::WeightChange;

/// Items by name, in the order in which they were first named.
template <class Item>
class Named {
 public:
  Item& operator[](const std::string& name) {
    const auto [item, is_new] = items_.try_emplace(name);
    if (is_new) names_.push_back(name);
    return item->second;
  }

  const Item* find(const std::string& name) const {
    const auto item = items_.find(name);
    return item != items_.end() ? &item->second : nullptr;
  }

  /// Calls visit(name, ours, theirs) for each name that either has, with null for the one that lacks it.
  template <class Visit>
  void pair_with(const Named& other, const Visit& visit) const {
    for (const std::string& name : names_) visit(name, find(name), other.find(name));
    for (const std::string& name : other.names_) {
      if (find(name) == nullptr) visit(name, find(name), other.find(name));
    }
  }

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, Item> items_;
};

using Texts = Named<std::string>;
using Sizes = Named<int64_t>;

/// A constant, or the inputs of a Dequantize.
struct Weights {
  std::vector<Tensor> stored;
  const Node* dequantize = nullptr;

  Shape shape() const { return stored[0].shape(); }
  Tensor values() const { return dequantize != nullptr ? dequantize->op.evaluate(stored)[0] : stored[0]; }

  /// Of 8-bit weights: each one's step.
  Tensor steps() const {
    Tensor ones(DataType::kInt8, shape());
    std::ranges::fill(ones.values<int8_t>(), 1);
    const Tensor inputs[] = {ones, stored[Dequantize::kScale],
                             Tensor(DataType::kInt8, stored[Dequantize::kZeroPoint].shape())};
    return dequantize->op.evaluate(inputs)[0];
  }
};

struct LayerWeights {
  std::vector<Weights> constants;
  int64_t bytes = 0;
};

void add_settings(Texts& texts, const std::string& prefix, const json& settings) {
  for (const auto& item : settings.items()) {
    const json& value = item.value();
    if (value.is_object()) {
      add_settings(texts, prefix + item.key() + '.', value);
    } else {
      texts[prefix + item.key()] = value.is_string() ? value.get<std::string>() : value.dump();
    }
  }
}

Texts describe_ports(const std::vector<TensorInfo>& ports) {
  Texts texts;
  for (const TensorInfo& port : ports)
    texts[port.name] = fmt::format("{} {}", to_string(port.type), to_string(port.shape));
  return texts;
}

/// All that is compared of one engine, which outlives this.
struct Facts {
  const EngineContents& contents;
  Texts recipe, metadata, inputs, outputs, operations, shapes, precisions, tactics, attributes, scales;
  Named<LayerWeights> weights;
  Sizes weight_types, file_parts;
  int64_t file_bytes = 0;
  int64_t arena_bytes = 0;

  explicit Facts(const Engine& engine)
      : contents(state_of(engine)->contents()),
        inputs(describe_ports(engine.inputs())),
        outputs(describe_ports(engine.outputs())) {
    keep_in_memory(contents.file);
    add_settings(recipe, "", json::parse(contents.recipe));
    for (const auto& [key, text] : engine.metadata()) metadata[key] = text;
    add_plan(state_of(engine)->planned());
    for (const LayerTensor& tensor : list_tensors(state_of(engine)->planned(), contents.graph)) {
      if (!tensor.scale) continue;
      scales[tensor.name] = fmt::format("{}", *tensor.scale);
      if (tensor.zero_point != 0) scales[tensor.name] += fmt::format(", zero point {}", tensor.zero_point);
    }
    add_nodes(contents.graph);
    add_file(file_usage(contents));
  }

  /// Roundings are left out, since `precisions` and `scales` have them.
  void add_nodes(const Graph& graph) {
    // By value: the layer or input that it comes from. Weights have none.
    std::vector<std::string> sources(graph.values.size());
    for (const Port& port : graph.inputs) sources[port.value] = port.name;
    for (const Node& node : graph.nodes) {
      if (node.op.as<FakeQuantize>() != nullptr) sources[node.outputs[0]] = sources[node.inputs[0]];
      if (node.op.as<FakeQuantize>() != nullptr || dequantizes_weights(graph, node)) continue;
      for (const auto& [key, value] : node.op.attributes())
        attributes[node.name + '.' + key] = to_string(value);
      std::vector<std::string> inputs;
      for (const ValueId id : node.inputs) inputs.push_back(sources[id].empty() ? "constant" : sources[id]);
      attributes[node.name + ".inputs"] = fmt::format("{}", fmt::join(inputs, ", "));
      for (size_t i = 0; i < node.outputs.size(); ++i)
        sources[node.outputs[i]] = i == 0 ? node.name : fmt::format("{}:{}", node.name, i);
    }
  }

  /// Which layers share a kernel is a matter of tactics, so they are compared one by one.
  void add_plan(const PlannedNetwork& planned) {
    arena_bytes = planned.plan.arena_bytes;
    for (const Step& step : planned.plan.steps) {
      for (const LayerInfo& layer : planned.describe_apart(step, planned.max_batch)) {
        operations[layer.name] = layer.operation;
        shapes[layer.name] = to_string(layer.shape);
        precisions[layer.name] = layer.precision;
        tactics[layer.name] = layer.tactic;
      }
    }
  }

  void add_weights(std::vector<Weights>& known, const OwnedConstant& constant) const {
    const Node* dequantize = constant.dequantize;
    if (dequantize != nullptr && !known.empty() && known.back().dequantize == dequantize) return;
    Weights& added = known.emplace_back(Weights{.dequantize = dequantize});
    for (const ValueId id : dequantize != nullptr ? dequantize->inputs : ValueIds{constant.value})
      added.stored.push_back(contents.graph.values[id].constant);
  }

  void add_file(const FileUsage& file) {
    file_bytes = file.bytes;
    for (const FileUsage::Part& part : file.parts) file_parts[part.name] = part.bytes;
    const std::vector<OwnedConstant> constants = list_constants(contents.graph);
    for (size_t i = 0; i < constants.size(); ++i) {
      const WeightInfo& weight = file.weights[i];
      add_weights(weights[weight.layer].constants, constants[i]);
      weights[weight.layer].bytes += weight.bytes;
      weight_types[std::string(to_string(weight.type))] += weight.bytes;
    }
  }
};

std::vector<Change> changes(const Texts& first, const Texts& second) {
  const auto optional = [](const std::string* text) {
    return text != nullptr ? std::optional(*text) : std::nullopt;
  };
  std::vector<Change> found;
  first.pair_with(second, [&](const std::string& name, const std::string* a, const std::string* b) {
    if (a == nullptr || b == nullptr || *a != *b) found.push_back({name, optional(a), optional(b)});
  });
  return found;
}

std::vector<Change> changes_where_both_have(const Texts& first, const Texts& second) {
  std::vector<Change> found = changes(first, second);
  std::erase_if(found, [](const Change& change) { return !change.first || !change.second; });
  return found;
}

std::vector<EngineDiff::Size> changes(const Sizes& first, const Sizes& second) {
  std::vector<EngineDiff::Size> found;
  first.pair_with(second, [&](const std::string& name, const int64_t* a, const int64_t* b) {
    EngineDiff::Size size = {name, a != nullptr ? *a : 0, b != nullptr ? *b : 0};
    if (size.first != size.second) found.push_back(std::move(size));
  });
  return found;
}

bool is_stored_alike(const Weights& a, const Weights& b) {
  return std::ranges::equal(a.stored, b.stored, same_contents) &&
         (a.dequantize == nullptr ||
          a.dequantize->op.as<Dequantize>()->axis == b.dequantize->op.as<Dequantize>()->axis);
}

void count_change(WeightChange& change, double first, double second) {
  ++change.changed_values;
  const double distance = std::abs(first - second);
  change.largest_change = std::max(change.largest_change, std::isnan(distance) ? HUGE_VAL : distance);
}

/// Counts the values that do not round to the 8-bit ones, either up or down.
void count_changes_beyond_steps(WeightChange& change, const Weights& rounded, const Tensor& exact) {
  const double precision = exact.type() == DataType::kFloat16 ? 0x1p-11 : 0x1p-22;
  const double finest = exact.type() == DataType::kFloat16 ? 0x1p-25 : 0;
  const std::vector<float> xs = to_vector<float>(rounded.values());
  const std::vector<float> steps = to_vector<float>(rounded.steps());
  const std::vector<float> ys = to_vector<float>(exact);
  for (size_t i = 0; i < xs.size(); ++i) {
    const double step = std::abs(steps[i]);
    const double allowed = step + precision * (std::abs(xs[i]) + step) + finest;
    if (!(std::abs(double{xs[i]} - ys[i]) <= allowed)) count_change(change, xs[i], ys[i]);
  }
}

/// Counts the values that differ by more than rounding to the narrower type explains.
template <class T>
void count_changes(WeightChange& change, const Tensor& first, const Tensor& second) {
  const bool is_rounded = first.type() == DataType::kFloat16 || second.type() == DataType::kFloat16;
  const auto widened = [&](const Tensor& tensor) {
    return tensor.converted(is_rounded ? DataType::kFloat16 : tensor.type()).converted(data_type_of<T>());
  };
  const Tensor a = widened(first);
  const Tensor b = widened(second);
  const std::span<const T> xs = a.values<T>();
  const std::span<const T> ys = b.values<T>();
  for (size_t i = 0; i < xs.size(); ++i) {
    if (xs[i] == ys[i] || (std::isnan(xs[i]) && std::isnan(ys[i]))) continue;
    count_change(change, static_cast<double>(xs[i]), static_cast<double>(ys[i]));
  }
}

void add_changes(WeightChange& change, const Weights& first, const Weights& second) {
  change.values += element_count(first.shape());
  if (first.dequantize != nullptr && second.dequantize == nullptr)
    return count_changes_beyond_steps(change, first, second.values());
  if (first.dequantize == nullptr && second.dequantize != nullptr)
    return count_changes_beyond_steps(change, second, first.values());
  const Tensor a = first.values();
  const Tensor b = second.values();
  is_float(a.type()) || is_float(b.type()) ? count_changes<float>(change, a, b)
                                           : count_changes<int64_t>(change, a, b);
}

std::optional<WeightChange> compare(const std::string& layer, const LayerWeights* first,
                                    const LayerWeights* second) {
  using enum WeightChange::Kind;
  WeightChange change = {{layer, first != nullptr ? first->bytes : 0, second != nullptr ? second->bytes : 0}};
  const auto as = [&](WeightChange::Kind kind) { return WeightChange{change.bytes, kind}; };
  if (second == nullptr) return as(kOnlyInFirst);
  if (first == nullptr) return as(kOnlyInSecond);
  if (std::ranges::equal(first->constants, second->constants, is_stored_alike))
    return first->bytes != second->bytes ? std::optional(as(kStorage)) : std::nullopt;
  if (!std::ranges::equal(first->constants, second->constants, {}, &Weights::shape, &Weights::shape))
    return as(kShapes);

  for (size_t i = 0; i < first->constants.size(); ++i)
    add_changes(change, first->constants[i], second->constants[i]);
  return change.changed_values > 0 ? change : as(kStorage);
}

int64_t count_shared(const MachineCode& first, const MachineCode& second) {
  return std::ranges::count_if(first, [&](const auto& kernel) {
    const auto other = second.find(kernel.first);
    return other != second.end() && other->second == kernel.second;
  });
}

}  // namespace

EngineDiff diff_engines(const Engine& first, const Engine& second) {
  const Facts a(first);
  const Facts b(second);
  EngineDiff diff = {
      .is_identical = a.file_bytes == b.file_bytes && file_checksum(a.contents) == file_checksum(b.contents),
      .recipe = changes(a.recipe, b.recipe),
      .metadata = changes(a.metadata, b.metadata),
      .inputs = changes(a.inputs, b.inputs),
      .outputs = changes(a.outputs, b.outputs),
      .operations = changes(a.operations, b.operations),
      .shapes = changes_where_both_have(a.shapes, b.shapes),
      .precisions = changes_where_both_have(a.precisions, b.precisions),
      .tactics = changes_where_both_have(a.tactics, b.tactics),
      .attributes = changes_where_both_have(a.attributes, b.attributes),
      .scales = changes_where_both_have(a.scales, b.scales),
      .weight_types = changes(a.weight_types, b.weight_types),
      .file_bytes = {"file", a.file_bytes, b.file_bytes},
      .file_parts = changes(a.file_parts, b.file_parts),
      .arena_bytes = {"arena", a.arena_bytes, b.arena_bytes},
      .kernels = {"kernels", std::ssize(a.contents.code), std::ssize(b.contents.code)},
      .shared_kernels = count_shared(a.contents.code, b.contents.code)};
  a.weights.pair_with(b.weights, [&](const std::string& layer, const LayerWeights* x, const LayerWeights* y) {
    if (auto change = compare(layer, x, y)) diff.weights.push_back(std::move(*change));
  });
  return diff;
}

}  // namespace kiln
