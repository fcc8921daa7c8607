// A network: nodes in the order they run, and the values that flow between them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/op.h"

namespace kiln {

struct Value {
  std::string name;
  /// The names of the model's other tensors that passes merged into this one.
  std::vector<std::string> source_names;
  /// Set by infer_shapes(), except for constants, which always have them. Axes are in ONNX's order.
  DataType type = DataType::kFloat32;
  Shape shape;
  /// A floating-point value that back ends may store in FP16.
  bool half = false;
  /// Empty unless the value is a constant.
  Tensor constant;
};

/// An attribute that the graph computes, such as the shape of a Reshape. Its value may depend on constants
/// and on shapes, but not on the contents of the graph's inputs.
struct Parameter {
  std::string attribute;
  ValueId value = 0;
};

struct Node {
  std::string name;
  Op op;
  ValueIds inputs;
  ValueIds outputs;
  std::vector<Parameter> parameters;
  /// The model's layers that this node stands for.
  std::vector<std::string> source_layers;

  /// The inputs, then the parameters' values.
  ValueIds uses() const;
  /// "Conv 'stem'", to start a message with.
  std::string subject() const;
};

/// An input or output, as the caller sees it.
struct Port {
  std::string name;
  ValueId value = 0;
  /// Of an output, it only chooses between float32 and float16; infer_shapes() sets any other.
  DataType type = DataType::kFloat32;
  /// Inputs only: as the model declares it, with kOpenSize where it does not.
  Shape shape;
  /// See TensorInfo.
  bool is_moved_to_nhwc = false;

  /// An output whose size depends on the data is padded to a bound along `axis`. Another output, which
  /// callers do not see, holds the true size; those come last.
  struct Count {
    size_t output = 0;
    int axis = 0;
  };
  std::optional<Count> count;
};

struct Graph {
  std::vector<Value> values;
  /// Each node comes after those that produce what it uses.
  std::vector<Node> nodes;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::string> metadata;

  ValueId add_value(std::string name);
  ValueId add_input(const std::string& name, Shape shape, DataType type = DataType::kFloat32);
  ValueId add_constant(Tensor tensor, std::string name = {});
  /// Adds a node with one output, and names both `name`.
  ValueId add_node(const std::string& name, const Op& op, ValueIds node_inputs,
                   std::vector<Parameter> parameters = {});
  /// Makes a value an output, under its own name.
  void add_output(ValueId value, DataType type = DataType::kFloat32);

  TensorTypes types_of(const ValueIds& ids) const;
  /// Removes the nodes and values that no output needs, and renumbers the values. Inputs stay.
  void remove_unused();
  /// Makes the named tensors or layers the outputs, and removes all that they do not need, inputs too.
  void select_outputs(const std::vector<std::string>& names);
};

/// Checks the structure: ids in range, one producer for each value, and definitions before uses.
void verify(const Graph& graph);

/// One line for each node.
std::string to_string(const Graph& graph);

}  // namespace kiln
