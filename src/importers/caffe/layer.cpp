#include "importers/caffe/layer.h"

#include "graph/evaluate.h"
#include "graph/ops/movement.h"
#include "graph/ops/reshaping.h"

namespace kiln::caffe {

int64_t Layer::channels() const {
  const Shape shape = shape_of(bottom());
  if (shape.size() < 2) fail("its input {} has no channel axis", to_string(shape));
  return shape[1];
}

ValueIds Layer::add_all(const Op& op, const ValueIds& inputs, const std::vector<Parameter>& parameters) {
  Op bound = op;
  for (const auto& [attribute, value] : parameters)
    bound = bind_parameter(bound, attribute, sizes_.at(value));
  const TensorTypes input_types = graph_.types_of(inputs);
  const TensorTypes output_types = bound.infer(input_types);

  const std::string label = bound.label(input_types);
  const std::string name = fmt::format("{}/{}", text_.name, label.substr(0, label.find(' ')));
  ValueIds outputs;
  for (const auto& [type, shape] : output_types) {
    outputs.push_back(graph_.add_value(fmt::format("{}_{}", name, graph_.values.size())));
    graph_.values.back().type = type;
    graph_.values.back().shape = shape;
  }
  graph_.nodes.push_back({name, op, inputs, outputs, parameters, {text_.name}});

  if (std::ranges::all_of(inputs, [&](ValueId input) { return sizes_.contains(input); })) {
    std::vector<Tensor> operands;
    for (const ValueId input : inputs) operands.push_back(sizes_[input]);
    sizes_[outputs[0]] = bound.evaluate(operands)[0];
  }
  return outputs;
}

ValueId Layer::integers(const Ints& values) {
  const ValueId value = constant(make_tensor({std::ssize(values)}, values));
  sizes_[value] = graph_.values[value].constant;
  return value;
}

ValueId Layer::affine(ValueId x, float scale, float shift) {
  if (scale != 1) x = binary(BinaryFunction::kMul, x, scalar(scale));
  return shift != 0 ? binary(BinaryFunction::kAdd, x, scalar(shift)) : x;
}

ValueId Layer::sizes(ValueId value, int64_t first_axis) {
  const ShapeOf op = {.start = first_axis};
  const ValueId result = add(op, {value});
  sizes_[result] = op.sizes(shape_of(value));
  return result;
}

ValueId Layer::reshape(ValueId x, const Ints& leading, ValueId model, int64_t first_axis) {
  if (first_axis >= rank_of(model)) return add(Reshape{leading}, {x});
  ValueId shape = sizes(model, first_axis);
  if (!leading.empty()) shape = add(Concat{0}, {integers(leading), shape});
  return add(Reshape{}, {x}, {{"shape", shape}});
}

ValueId Layer::flatten(ValueId x, int64_t first, int64_t last) {
  if (last < first) fail("it cannot merge the axes from {} to {}", first, last);
  if (last == first) return x;
  Ints leading(first, 0);
  leading.push_back(-1);
  return reshape(x, leading, x, last + 1);
}

}  // namespace kiln::caffe
