// One ONNX node on its way into the graph.
#pragma once

#include <functional>

#include "graph/graph.h"
#include "graph/ops/elementwise.h"

namespace kiln::onnx {

using Names = std::vector<std::string_view>;

/// What a converter reads, and where it writes. It must take every attribute: one that is left might have
/// changed the meaning, so the node is then refused.
class SourceNode {
 public:
  struct Contents {
    std::string name;
    int64_t opset = 0;
    /// Nothing for an optional input that is left out.
    std::vector<std::optional<ValueId>> inputs;
    size_t output_count = 0;
    Attributes attributes;
    std::map<std::string, Tensor, std::less<>> tensor_attributes;
  };

  SourceNode(Contents contents, Graph& graph);

  int64_t opset() const { return contents_.opset; }
  size_t output_count() const { return contents_.output_count; }
  size_t input_count() const { return contents_.inputs.size(); }
  bool has_input(size_t index) const { return index < input_count() && contents_.inputs[index]; }
  /// Fails if it is left out.
  ValueId input(size_t index) const;
  ValueIds inputs() const;
  /// An empty Tensor unless the input is there and is a constant.
  Tensor constant_input(size_t index) const;
  /// The element type, which unlike the shape is known already.
  DataType type_of(ValueId value) const { return graph_.values[value].type; }

  bool has(std::string_view name) const { return contents_.attributes.contains(name); }
  template <class T>
  T take(std::string_view name, T fallback) {
    Fields(Fields::Mode::kLoad, contents_.attributes)(name, fallback);
    return fallback;
  }
  /// Leaves the attribute to be taken later.
  template <class T>
  T peek(std::string_view name, T fallback) const {
    Attributes copy = contents_.attributes;
    Fields(Fields::Mode::kLoad, copy)(name, fallback);
    return fallback;
  }
  /// Fails if it is missing.
  int64_t take_integer(std::string_view name);
  /// The same for a count of at least 1.
  int64_t take_size(std::string_view name);
  /// Fails if it is missing.
  std::string take_text(std::string_view name);
  /// An empty Tensor if it is missing.
  Tensor take_tensor(std::string_view name);
  /// The index in `choices`, of which the first is the default. Fails on any other text.
  size_t take_choice(std::string_view name, const Names& choices);
  /// Takes an attribute of which only one value is supported.
  void require(std::string_view name, int64_t supported, int64_t fallback);
  /// Takes attributes that have no bearing on inference.
  void ignore(const Names& names) { take_all(names); }
  /// Takes those of the attributes that are there.
  Attributes take_all(const Names& names);
  /// Makes the inputs from `first` on into the parameters `names`, leaving out absent ones.
  std::vector<Parameter> parameters(size_t first, const Names& names) const;

  /// Runs another operator's converter on this node, as if it had these inputs.
  ValueId with_inputs(const ValueIds& operands, const std::function<ValueId(SourceNode&)>& convert);

  ValueId add(const Op& op, ValueIds operands, std::vector<Parameter> bound = {});
  /// Gives the node that was added last another output.
  void add_output();
  /// Gives the ONNX node another output, for a converter that computes them one by one. The first comes last.
  void add_later_result(ValueId value) { later_results_.push_back(value); }
  ValueId add_constant(Tensor tensor) { return graph_.add_constant(std::move(tensor)); }
  ValueId scalar(float value) { return add_constant(make_tensor<float>({}, {value})); }
  ValueId integers(const Ints& values) { return add_constant(make_tensor({std::ssize(values)}, values)); }
  ValueId unary(UnaryFunction function, ValueId x) { return add(Unary{{function}}, {x}); }
  ValueId binary(BinaryFunction function, ValueId a, ValueId b) { return add(Binary{function}, {a, b}); }
  /// x * factor; x itself if the factor is 1.
  ValueId scaled(ValueId x, float factor);
  /// A power, unlike a product, is kept in FP32, where squares do not overflow.
  ValueId square(ValueId x) { return binary(BinaryFunction::kPow, x, scalar(2)); }

  /// Checks that no attribute is left, and gives the outputs, of which the converter returned the first.
  ValueIds finish(ValueId result);

 private:
  Contents contents_;
  Graph& graph_;
  size_t first_node_;
  ValueIds later_results_;
};

}  // namespace kiln::onnx
