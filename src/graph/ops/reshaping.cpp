#include "graph/ops/reshaping.h"

#include <cstring>

namespace kiln {
namespace {

void copy_elements(const Tensor& source, Tensor& destination) {
  std::memcpy(destination.data(), source.data(), destination.byte_size());
}

template <class T>
Replacement as_reshape(const T& op, Emitter& emitter, const ValueIds& inputs) {
  const TensorType input = emitter.type_of(inputs[0]);
  return {{emit_reshape(emitter, inputs[0], op.infer({&input, 1})[0].shape)}};
}

std::vector<bool> mark_axes(const Ints& axes, size_t rank) {
  std::vector<bool> marked(rank);
  for (const int64_t axis : axes) {
    if (marked[normalize_axis(axis, rank)]) fail("axis {} is listed twice", axis);
    marked[normalize_axis(axis, rank)] = true;
  }
  return marked;
}

}  // namespace

void Reshape::fields(Fields& field) {
  field.sizing("shape", shape);
  field("allowzero", allowzero);
}

TensorTypes Reshape::infer(InputTypes inputs) const {
  const Shape& input = inputs[0].shape;
  const auto refuse = [&] {
    fail("it cannot reshape {} to {}", to_string(input), to_string(Attribute(shape)));
  };
  if (std::ranges::count(shape, -1) > 1) refuse();
  Shape output = shape;
  for (size_t axis = 0; axis < output.size(); ++axis) {
    if (output[axis] != 0 || allowzero) continue;
    if (axis >= input.size()) refuse();
    output[axis] = input[axis];
  }
  if (const auto rest = std::ranges::find(output, -1); rest != output.end()) {
    *rest = 1;
    if (element_count(output) == 0) refuse();
    *rest = element_count(input) / element_count(output);
  }
  if (element_count(output) != element_count(input)) refuse();
  return {{inputs[0].type, output}};
}

void Reshape::evaluate(Inputs inputs, Outputs outputs) const { copy_elements(inputs[0], outputs[0]); }

TensorTypes Flatten::infer(InputTypes inputs) const {
  const std::span<const int64_t> input = inputs[0].shape;
  const size_t split = axis == input.size() ? input.size() : normalize_axis(axis, input.size());
  return {{inputs[0].type, {element_count(input.first(split)), element_count(input.subspan(split))}}};
}

void Flatten::evaluate(Inputs inputs, Outputs outputs) const { copy_elements(inputs[0], outputs[0]); }

Replacement Flatten::decompose(Emitter& emitter, const ValueIds& inputs) const {
  return as_reshape(*this, emitter, inputs);
}

TensorTypes Squeeze::infer(InputTypes inputs) const {
  const Shape& input = inputs[0].shape;
  const std::vector<bool> listed = mark_axes(axes, input.size());
  Shape output;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (listed[axis] && input[axis] != 1) fail("axis {} of {} is not of size 1", axis, to_string(input));
    if (axes.empty() ? input[axis] != 1 : !listed[axis]) output.push_back(input[axis]);
  }
  return {{inputs[0].type, output}};
}

void Squeeze::evaluate(Inputs inputs, Outputs outputs) const { copy_elements(inputs[0], outputs[0]); }

Replacement Squeeze::decompose(Emitter& emitter, const ValueIds& inputs) const {
  return as_reshape(*this, emitter, inputs);
}

TensorTypes Unsqueeze::infer(InputTypes inputs) const {
  auto size = inputs[0].shape.begin();
  Shape output;
  for (const bool added : mark_axes(axes, inputs[0].shape.size() + axes.size()))
    output.push_back(added ? 1 : *size++);
  return {{inputs[0].type, output}};
}

void Unsqueeze::evaluate(Inputs inputs, Outputs outputs) const { copy_elements(inputs[0], outputs[0]); }

Replacement Unsqueeze::decompose(Emitter& emitter, const ValueIds& inputs) const {
  return as_reshape(*this, emitter, inputs);
}

Tensor ShapeOf::sizes(const Shape& shape) const {
  const auto rank = static_cast<int64_t>(shape.size());
  const auto clamped = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  const int64_t first = clamped(start);
  const int64_t last = std::max(first, clamped(end));
  return make_tensor({last - first}, Ints(shape.begin() + first, shape.begin() + last));
}

void ShapeOf::fields(Fields& field) {
  field("start", start);
  field("end", end);
}

TensorTypes ShapeOf::infer(InputTypes inputs) const {
  return {{DataType::kInt64, sizes(inputs[0].shape).shape()}};
}

void ShapeOf::evaluate(Inputs inputs, Outputs outputs) const {
  copy_elements(sizes(inputs[0].shape()), outputs[0]);
}

}  // namespace kiln
