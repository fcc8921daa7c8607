#include "importers/onnx/functions.h"

#include <map>
#include <tuple>
#include <unordered_map>

#include "base/error.h"
#include "base/limits.h"
#include "onnx/schema.pb.h"

namespace kiln::onnx {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<schema::Node>;
using StoredAttributes = google::protobuf::RepeatedPtrField<schema::Attribute>;

/// Where each name comes in a list. Of two that are equal, the first counts.
using Positions = std::unordered_map<std::string_view, int>;
using AttributesByName = std::unordered_map<std::string_view, const schema::Attribute*>;

Positions positions_of(const google::protobuf::RepeatedPtrField<std::string>& names) {
  Positions positions;
  for (int i = 0; i < names.size(); ++i) positions.emplace(names[i], i);
  return positions;
}

AttributesByName by_name(const StoredAttributes& attributes) {
  AttributesByName named;
  for (const schema::Attribute& attribute : attributes) named.emplace(attribute.name(), &attribute);
  return named;
}

const schema::Attribute* find_attribute(const AttributesByName& attributes, const std::string& name) {
  const auto found = attributes.find(name);
  return found == attributes.end() ? nullptr : found->second;
}

struct Function {
  const schema::Function* stored;
  Positions inputs;
  Positions outputs;
  AttributesByName defaults;
};

struct Call {
  const Function& function;
  const schema::Node& node;
  AttributesByName attributes;
  /// Starts the names that are private to this call.
  std::string scope;

  /// The caller's name for one of the function's tensors.
  std::string outer_name(const std::string& name) const {
    if (name.empty()) return name;
    if (const auto input = function.inputs.find(name); input != function.inputs.end())
      return input->second < node.input_size() ? node.input(input->second) : "";
    const auto output = function.outputs.find(name);
    const bool is_returned = output != function.outputs.end() && output->second < node.output_size() &&
                             !node.output(output->second).empty();
    return is_returned ? node.output(output->second) : scope + name;
  }

  /// Null if it refers to an attribute that is neither given nor has a default.
  const schema::Attribute* value_of(const schema::Attribute& attribute) const {
    const std::string& reference = attribute.ref_attr_name();
    if (reference.empty()) return &attribute;
    const schema::Attribute* given = find_attribute(attributes, reference);
    return given != nullptr ? given : find_attribute(function.defaults, reference);
  }
};

class Inliner {
 public:
  explicit Inliner(const schema::Model& model) {
    for (const schema::Function& function : model.functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = {
          &function, positions_of(function.input()), positions_of(function.output()),
          by_name(function.attribute_proto())};
    }
  }

  /// Appends the node, or those that it stands for.
  void append(schema::Node node, int depth, Nodes& nodes) {
    const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
    if (found == functions_.end()) return nodes.Add(std::move(node));
    const schema::Function& function = *found->second.stored;
    if (depth == kMaxNesting)
      fail("the function '{}' calls itself, or is nested too deeply", function.name());
    if (node.input_size() > function.input_size() || node.output_size() > function.output_size())
      fail("the node '{}' has more inputs or outputs than its function '{}'", node.name(), function.name());

    const Call call = {found->second, node, by_name(node.attribute()),
                       fmt::format("{}#{}/", function.name(), calls_++)};
    for (const schema::Node& inner : function.node()) append(instance(inner, call), depth + 1, nodes);
  }

 private:
  /// A node of a function, with the names and attributes of one call.
  schema::Node instance(schema::Node inner, const Call& call) {
    charge(sizeof(inner) + inner.ByteSizeLong() + call.scope.size());
    const auto rename = [&](std::string& name) {
      name = call.outer_name(name);
      charge(sizeof(std::string) + name.size());
    };
    for (std::string& name : *inner.mutable_input()) rename(name);
    for (std::string& name : *inner.mutable_output()) rename(name);
    if (!inner.name().empty()) inner.set_name(call.scope + inner.name());

    StoredAttributes written;
    written.Swap(inner.mutable_attribute());
    for (const schema::Attribute& attribute : written) {
      const schema::Attribute* value = call.value_of(attribute);
      charge(sizeof(attribute) + (value != nullptr ? value->ByteSizeLong() : 0));
      if (value != nullptr) (*inner.add_attribute() = *value).set_name(attribute.name());
    }
    return inner;
  }

  /// Calls within calls let a small file stand for a graph of any size, and so does a long name or a large
  /// attribute that is used many times.
  void charge(size_t bytes) {
    bytes_ += bytes;
    if (bytes_ > kMaxInlinedBytes) fail("its functions expand to more than {} MiB", kMaxInlinedBytes >> 20);
  }

  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, Function> functions_;
  int64_t calls_ = 0;
  size_t bytes_ = 0;
};

}  // namespace

void inline_functions(schema::Model& model) {
  Inliner inliner(model);
  Nodes nodes;
  for (schema::Node& node : *model.mutable_graph()->mutable_node()) inliner.append(std::move(node), 0, nodes);
  model.mutable_graph()->mutable_node()->Swap(&nodes);
}

}  // namespace kiln::onnx
