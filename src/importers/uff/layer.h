// One UFF node on its way into the graph.
#pragma once

#include "graph/graph.h"
#include "graph/ops/elementwise.h"
#include "importers/uff/document.h"

namespace kiln::uff {

class Layer {
 public:
  Layer(const Record& record, ValueIds inputs, bool is_channels_last, Graph& graph)
      : record_(record), inputs_(std::move(inputs)), is_channels_last_(is_channels_last), graph_(graph) {}

  const Record& record() const { return record_; }
  const ValueIds& inputs() const { return inputs_; }
  ValueId input(size_t index) const { return inputs_[index]; }
  /// Whether its data comes from a channels-last layer, for an operation that has no order of its own.
  bool is_channels_last() const { return is_channels_last_; }

  /// An empty Tensor unless the value is a constant.
  Tensor constant_of(ValueId value) const { return graph_.values[value].constant; }
  /// Fails unless the input is a constant. `role` is what a message calls it.
  Tensor constant_input(size_t index, std::string_view role) const;
  /// Null for a constant or an input of the network. Adding a node ends the pointer's life.
  Node* producer(ValueId value);

  /// Adds an operator. One that has only constants to work on is evaluated instead, so that later layers can
  /// read the weights and lists that TensorFlow computes.
  ValueId add(Op op, ValueIds inputs, std::vector<Parameter> parameters = {});
  ValueIds add_with_outputs(const Op& op, ValueIds inputs, size_t count);
  ValueId constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  ValueId scalar(float value) { return constant(make_tensor<float>({}, {value})); }
  /// A list of int32.
  ValueId list(const Ints& values);
  ValueId unary(const Activation& activation, ValueId x) { return add(Unary{activation}, {x}); }
  ValueId binary(BinaryFunction function, ValueId a, ValueId b) { return add(Binary{function}, {a, b}); }
  /// Adds nothing for the identity.
  ValueId transposed(ValueId x, const Ints& permutation);

 private:
  const Record& record_;
  ValueIds inputs_;
  bool is_channels_last_;
  Graph& graph_;
};

}  // namespace kiln::uff
