#include "kiln/diff.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/tensor.h"
#include "engine/engine_state.h"
#include "engine/file_usage.h"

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

struct LayerWeights {
  std::vector<const Value*> constants;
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
  Texts recipe, metadata, inputs, outputs, operations, shapes, precisions, tactics, attributes;
  Named<LayerWeights> weights;
  Sizes weight_types, file_parts;
  int64_t file_bytes = 0;
  int64_t arena_bytes = 0;

  explicit Facts(const Engine& engine)
      : contents(state_of(engine)->contents()),
        inputs(describe_ports(engine.inputs())),
        outputs(describe_ports(engine.outputs())) {
    add_settings(recipe, "", json::parse(contents.recipe));
    for (const auto& [key, text] : engine.metadata()) metadata[key] = text;
    add_plan(state_of(engine)->planned());
    for (const Node& node : contents.graph.nodes) {
      for (const auto& [key, value] : node.op.attributes())
        attributes[node.name + '.' + key] = to_string(value);
    }
    add_file(file_usage(contents));
  }

  void add_plan(const PlannedNetwork& planned) {
    arena_bytes = planned.plan.arena_bytes;
    for (const Step& step : planned.plan.steps) {
      const LayerInfo layer = planned.describe(step, planned.max_batch);
      operations[layer.name] = layer.operation;
      shapes[layer.name] = to_string(layer.shape);
      precisions[layer.name] = layer.precision;
      tactics[layer.name] = layer.tactic;
    }
  }

  void add_file(const FileUsage& file) {
    file_bytes = file.bytes;
    for (const FileUsage::Part& part : file.parts) file_parts[part.name] = part.bytes;
    const std::vector<OwnedConstant> constants = list_constants(contents.graph);
    for (size_t i = 0; i < constants.size(); ++i) {
      const WeightInfo& weight = file.weights[i];
      weights[weight.layer].constants.push_back(&contents.graph.values[constants[i].value]);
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

bool is_stored_alike(const Value* a, const Value* b) { return same_contents(a->constant, b->constant); }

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
    ++change.changed_values;
    const double distance = std::abs(static_cast<double>(xs[i]) - static_cast<double>(ys[i]));
    change.largest_change = std::max(change.largest_change, std::isnan(distance) ? HUGE_VAL : distance);
  }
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
  const auto shape_of = [](const Value* value) { return value->constant.shape(); };
  if (!std::ranges::equal(first->constants, second->constants, {}, shape_of, shape_of)) return as(kShapes);

  for (size_t i = 0; i < first->constants.size(); ++i) {
    const Tensor& a = first->constants[i]->constant;
    const Tensor& b = second->constants[i]->constant;
    change.values += a.size();
    is_float(a.type()) || is_float(b.type()) ? count_changes<float>(change, a, b)
                                             : count_changes<int64_t>(change, a, b);
  }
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
