#include "importers/onnx/functions.h"

#include <map>
#include <tuple>

#include "base/error.h"
#include "onnx/schema.pb.h"

namespace kiln::onnx {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<schema::Node>;
using StoredAttributes = google::protobuf::RepeatedPtrField<schema::Attribute>;

// Calls within calls let a small file stand for a graph of any size.
constexpr int kDeepestCall = 64;
constexpr size_t kMostBytes = size_t{1} << 28;

const schema::Attribute* find_attribute(const StoredAttributes& attributes, const std::string& name) {
  const auto found =
      std::find_if(attributes.begin(), attributes.end(),
                   [&](const schema::Attribute& attribute) { return attribute.name() == name; });
  return found == attributes.end() ? nullptr : &*found;
}

class Inliner {
 public:
  explicit Inliner(const schema::Model& model) {
    for (const schema::Function& function : model.functions())
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
  }

  /// Appends the node, or those that it stands for.
  void append(schema::Node node, int depth, Nodes& nodes) {
    const auto found = functions_.find({node.domain(), node.op_type(), node.overload()});
    if (found == functions_.end()) return nodes.Add(std::move(node));
    const schema::Function& function = *found->second;
    if (depth == kDeepestCall)
      fail("the function '{}' calls itself, or is nested too deeply", function.name());
    if (node.input_size() > function.input_size() || node.output_size() > function.output_size())
      fail("the node '{}' has more inputs or outputs than its function '{}'", node.name(), function.name());

    const std::string scope = fmt::format("{}#{}/", function.name(), calls_++);
    for (const schema::Node& inner : function.node()) {
      schema::Node copy = instance(inner, function, node, scope);
      bytes_ += sizeof(copy) + copy.ByteSizeLong();
      if (bytes_ > kMostBytes) fail("its functions expand to more than {} MiB", kMostBytes >> 20);
      append(std::move(copy), depth + 1, nodes);
    }
  }

 private:
  /// A node of a function, with the names and attributes of one call.
  static schema::Node instance(schema::Node inner, const schema::Function& function, const schema::Node& call,
                               const std::string& scope) {
    const auto rename = [&](std::string& name) {
      if (name.empty()) return;
      const auto position = [&](const auto& names) {
        return static_cast<int>(std::find(names.begin(), names.end(), name) - names.begin());
      };
      const int input = position(function.input());
      const int output = position(function.output());
      if (input < function.input_size()) {
        name = input < call.input_size() ? call.input(input) : "";
      } else {
        name =
            output < call.output_size() && !call.output(output).empty() ? call.output(output) : scope + name;
      }
    };
    for (std::string& name : *inner.mutable_input()) rename(name);
    for (std::string& name : *inner.mutable_output()) rename(name);
    if (!inner.name().empty()) inner.set_name(scope + inner.name());

    StoredAttributes written;
    written.Swap(inner.mutable_attribute());
    for (const schema::Attribute& attribute : written) {
      const std::string& reference = attribute.ref_attr_name();
      const schema::Attribute* value =
          reference.empty() ? &attribute : find_attribute(call.attribute(), reference);
      if (value == nullptr) value = find_attribute(function.attribute_proto(), reference);
      if (value != nullptr) (*inner.add_attribute() = *value).set_name(attribute.name());
    }
    return inner;
  }

  /// By domain, name and overload.
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const schema::Function*>
      functions_;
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
