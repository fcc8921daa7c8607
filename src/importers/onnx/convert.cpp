#include "importers/onnx/convert.h"

#include <fmt/format.h>

#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "graph/size_checks.h"
#include "importers/onnx/operators.h"
#include "onnx/schema.pb.h"

namespace kiln::onnx {
namespace {

/// A node with no name goes by its first output's.
const std::string& name_of(const schema::Node& node) {
  return node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
}

std::string qualified_type(const schema::Node& node) {
  return is_standard_domain(node.domain()) ? node.op_type()
                                           : fmt::format("{}.{}", node.domain(), node.op_type());
}

std::string subject(const schema::Node& node) {
  return fmt::format("{} '{}'", node.op_type(), name_of(node));
}

/// The nodes, each after those whose outputs it uses, and otherwise in the file's order.
std::vector<const schema::Node*> sort_nodes(const schema::Graph& source) {
  std::unordered_map<std::string_view, int> producers;
  for (int i = 0; i < source.node_size(); ++i) {
    for (const std::string& output : source.node(i).output()) producers.emplace(output, i);
  }
  producers.erase("");

  std::vector<std::vector<int>> users(source.node_size());
  std::vector<int> awaited(source.node_size());
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (int i = 0; i < source.node_size(); ++i) {
    for (const std::string& input : source.node(i).input()) {
      const auto producer = producers.find(input);
      if (producer == producers.end()) continue;
      users[producer->second].push_back(i);
      ++awaited[i];
    }
    if (awaited[i] == 0) ready.push(i);
  }

  std::vector<const schema::Node*> sorted;
  while (!ready.empty()) {
    const int next = ready.top();
    ready.pop();
    sorted.push_back(&source.node(next));
    for (const int user : users[next]) {
      if (--awaited[user] == 0) ready.push(user);
    }
  }
  for (int i = 0; i < source.node_size(); ++i) {
    if (awaited[i] > 0) fail("{}: its inputs depend on a cycle in the graph", subject(source.node(i)));
  }
  return sorted;
}

std::string_view kind_of(const schema::Type& type) {
  if (type.has_sequence_type()) return "a sequence";
  if (type.has_map_type()) return "a map";
  if (type.has_optional_type()) return "an optional";
  return type.has_sparse_tensor_type() ? "a sparse tensor" : "not given";
}

Shape declared_shape(const schema::TensorType& type) {
  if (!type.has_shape()) fail("the model does not say how many dimensions it has");
  const int rank = type.shape().dim_size();
  if (rank > kMaxRank) fail("it has {} dimensions, and the limit is {}", rank, kMaxRank);
  Shape shape;
  // Exporters write an open size as a name, as nothing, as -1 or as 0.
  for (const schema::Dimension& size : type.shape().dim()) {
    shape.push_back(size.dim_value() > 0 ? size.dim_value() : kOpenSize);
  }
  return shape;
}

class GraphConverter {
 public:
  GraphConverter(const schema::Graph& source, int64_t opset, TensorReader& tensors)
      : source_(source), opset_(opset), tensors_(tensors) {
    for (const schema::Node& node : source.node()) used_.insert(node.input().begin(), node.input().end());
    for (const schema::ValueInfo& output : source.output()) used_.insert(output.name());
    used_.erase("");
  }

  Graph convert() && {
    if (!source_.sparse_initializer().empty()) fail("sparse initializers are not supported");
    for (const schema::Tensor& stored : source_.initializer()) {
      with_subject(fmt::format("initializer '{}'", stored.name()), [&] { add_initializer(stored); });
    }
    for (const schema::ValueInfo& input : source_.input()) {
      with_subject(fmt::format("input '{}'", input.name()), [&] { add_input(input); });
    }
    for (const schema::Node* node : sort_nodes(source_)) {
      with_subject(subject(*node), [&] { add_node(*node); });
      check_node_count(graph_.nodes.size(), "nodes");
    }
    for (const schema::ValueInfo& output : source_.output()) {
      with_subject(fmt::format("output '{}'", output.name()), [&] { add_output(output); });
    }
    return std::move(graph_);
  }

 private:
  void define(const std::string& name, ValueId id) {
    if (name.empty()) fail("it has no name");
    if (!ids_.emplace(name, id).second) fail("the tensor '{}' has two sources", name);
    graph_.values[id].name = name;
  }

  ValueId look_up(const std::string& name) const {
    const auto found = ids_.find(name);
    if (found == ids_.end()) fail("nothing produces the tensor '{}'", name);
    return found->second;
  }

  void add_initializer(const schema::Tensor& stored) {
    if (used_.contains(stored.name())) define(stored.name(), graph_.add_constant(tensors_.read(stored)));
    initializers_.insert(stored.name());
  }

  void add_input(const schema::ValueInfo& input) {
    // Older exporters list the weights as inputs too.
    if (initializers_.contains(input.name())) return;
    if (!input.type().has_tensor_type())
      fail("its type is {}, and only tensors are supported", kind_of(input.type()));
    const schema::TensorType& type = input.type().tensor_type();
    const DataType element = to_data_type(type.elem_type());
    const ValueId id = graph_.add_input(input.name(), declared_shape(type), element);
    graph_.values[id].type = compute_type(element);
    define(input.name(), id);
  }

  void add_output(const schema::ValueInfo& output) {
    if (!output_names_.insert(output.name()).second) return;
    const int element = output.type().tensor_type().elem_type();
    graph_.add_output(look_up(output.name()),
                      element == schema::Tensor::UNDEFINED ? DataType::kFloat32 : to_data_type(element));
  }

  void read_attribute(const schema::Attribute& stored, SourceNode::Contents& contents) {
    Attributes& attributes = contents.attributes;
    const std::string& name = stored.name();
    switch (stored.type()) {
      case schema::Attribute::FLOAT: attributes[name] = double{stored.f()}; break;
      case schema::Attribute::INT: attributes[name] = stored.i(); break;
      case schema::Attribute::STRING: attributes[name] = stored.s(); break;
      case schema::Attribute::TENSOR: contents.tensor_attributes[name] = tensors_.read(stored.t()); break;
      case schema::Attribute::FLOATS:
        attributes[name] = Reals(stored.floats().begin(), stored.floats().end());
        break;
      case schema::Attribute::INTS:
        attributes[name] = Ints(stored.ints().begin(), stored.ints().end());
        break;
      default: fail("the attribute '{}' is of a kind that is not supported", name);
    }
  }

  SourceNode::Contents read_node(const schema::Node& node) {
    SourceNode::Contents contents = {.name = name_of(node), .opset = opset_};
    for (const std::string& name : node.input()) {
      contents.inputs.push_back(name.empty() ? std::nullopt : std::optional(look_up(name)));
    }
    for (int i = 0; i < node.output_size(); ++i) {
      if (!node.output(i).empty()) contents.output_count = i + 1;
    }
    if (contents.output_count == 0) fail("it has no output");
    for (const schema::Attribute& attribute : node.attribute()) read_attribute(attribute, contents);
    return contents;
  }

  void add_node(const schema::Node& stored) {
    const Rule& rule = *find_rule(qualified_type(stored));
    SourceNode node(read_node(stored), graph_);
    const auto [least, most] = rule.inputs;
    if (node.input_count() < least) fail("it needs {} inputs but has {}", least, node.input_count());
    if (node.input_count() > most) fail("it takes at most {} inputs but has {}", most, node.input_count());

    const ValueIds outputs = node.finish(rule.convert(node));
    for (int i = 0; i < stored.output_size(); ++i) {
      const std::string& name = stored.output(i);
      if (i < outputs.size() && !name.empty()) {
        define(name, outputs[i]);
      } else if (used_.contains(name)) {
        fail("the model uses its output {} ('{}'), which is not supported", i, name);
      }
    }
  }

  const schema::Graph& source_;
  int64_t opset_;
  TensorReader& tensors_;
  Graph graph_;
  std::unordered_map<std::string_view, ValueId> ids_;
  std::unordered_set<std::string_view> used_;
  std::unordered_set<std::string_view> initializers_;
  std::unordered_set<std::string_view> output_names_;
};

}  // namespace

void check_operators(const schema::Graph& source) {
  std::map<std::string, std::vector<const schema::Node*>> unsupported;
  for (const schema::Node& node : source.node()) {
    const std::string type = qualified_type(node);
    if (find_rule(type) == nullptr) unsupported[type].push_back(&node);
  }
  std::vector<std::string> items;
  std::string_view remedy;
  for (const auto& [type, nodes] : unsupported) {
    const std::string count = nodes.size() == 1 ? "1 node," : fmt::format("{} nodes, such as", nodes.size());
    items.push_back(fmt::format("{} ({} '{}')", type, count, name_of(*nodes[0])));
    if (is_dynamic_quantization(type)) {
      remedy =
          ". The model is quantised dynamically; quantise the float model with ONNX Runtime's "
          "quantize_static, "
          "or build that with --precision int8 --data";
    }
  }
  if (!items.empty()) fail("these operators are not supported: {}{}", fmt::join(items, "; "), remedy);
}

Graph convert_graph(const schema::Graph& source, int64_t opset, TensorReader& tensors) {
  return GraphConverter(source, opset, tensors).convert();
}

}  // namespace kiln::onnx
