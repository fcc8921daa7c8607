#include "importers/uff/layer.h"

#include <ranges>

#include "graph/evaluate.h"
#include "graph/ops/movement.h"
#include "graph/size_checks.h"

namespace kiln::uff {
namespace {

/// Whether the result is small, or no larger than an operand. Any other waits until the graph has its shapes,
/// and its constants can be held to the limit.
bool is_cheap(const Op& op, const std::vector<Tensor>& constants) {
  constexpr int64_t kSmall = 1 << 16;
  TensorTypes types;
  int64_t most = kSmall;
  for (const Tensor& constant : constants) {
    types.push_back({compute_type(constant.type()), constant.shape()});
    most = std::max(most, constant.size());
  }
  return element_count(op.infer(types)[0].shape) <= most && reference_work(op, types) <= most;
}

}  // namespace

Tensor Layer::constant_input(size_t index, std::string_view role) const {
  Tensor tensor = constant_of(input(index));
  if (!tensor) fail("its {} ('{}') must be constant", role, graph_.values[input(index)].name);
  return tensor;
}

Node* Layer::producer(ValueId value) {
  for (Node& node : std::views::reverse(graph_.nodes)) {
    if (node.outputs[0] == value) return &node;
  }
  return nullptr;
}

ValueId Layer::add(Op op, ValueIds inputs, std::vector<Parameter> parameters) {
  std::erase_if(parameters, [&](const Parameter& parameter) {
    const Tensor known = constant_of(parameter.value);
    if (known) op = bind_parameter(op, parameter.attribute, known);
    return static_cast<bool>(known);
  });
  std::vector<Tensor> constants;
  for (const ValueId input : inputs) {
    if (Tensor known = constant_of(input)) constants.push_back(std::move(known));
  }
  if (parameters.empty() && constants.size() == inputs.size() && is_cheap(op, constants))
    return constant(op.evaluate(constants)[0]);

  const ValueId output = add_with_outputs(op, std::move(inputs), 1)[0];
  graph_.nodes.back().parameters = std::move(parameters);
  return output;
}

ValueIds Layer::add_with_outputs(const Op& op, ValueIds inputs, size_t count) {
  ValueIds outputs(count);
  for (ValueId& output : outputs) output = graph_.add_value({});
  const std::string name(record_.id);
  graph_.nodes.push_back({name, op, std::move(inputs), outputs, {}, {name}});
  return outputs;
}

ValueId Layer::list(const Ints& values) {
  return constant(make_tensor({std::ssize(values)}, values).converted(DataType::kInt32));
}

ValueId Layer::transposed(ValueId x, const Ints& permutation) {
  return permutation == identity_permutation(permutation.size()) ? x : add(Transpose{permutation}, {x});
}

}  // namespace kiln::uff
