// Exporters write the batch size that they saw into every Reshape and Resize. This takes a 1 out again.
#include "graph/ops/movement.h"
#include "graph/ops/reshaping.h"
#include "graph/ops/resize.h"
#include "passes/passes.h"

namespace kiln {
namespace {

/// Leaves open the first axis of the output that starts where `axis` of the input does.
Op open_reshape(const Shape& input, size_t axis, Shape output) {
  const int64_t outer = element_count(std::span(input).first(axis));
  for (size_t i = 0; i < output.size(); ++i) {
    if (element_count(std::span(output).first(i)) != outer) continue;
    output[i] = -1;
    break;
  }
  return Reshape{std::move(output), true};
}

/// `op`, which makes `output` of `input`, for an input that is longer along `axis`.
Op with_open_axis(const Op& op, const Shape& input, size_t axis, Shape output) {
  if (op.as<Reshape>() != nullptr) return open_reshape(input, axis, std::move(output));
  const size_t added_axes = output.size() - input.size();
  if (op.as<Expand>() != nullptr && output[axis + added_axes] == input[axis]) {
    output[axis + added_axes] = 1;
    return Expand{std::move(output)};
  }
  if (const auto* slice = op.as<Slice>(); slice != nullptr && output[axis] == input[axis]) {
    Ints ends = slice->ends;
    ends[axis] = slice->steps[axis] > 0 ? INT64_MAX : INT64_MIN;
    return op.with({{"ends", ends}});
  }
  if (const auto* resize = op.as<Resize>();
      resize != nullptr && !resize->sizes.empty() && output[axis] == input[axis]) {
    Ints axes = identity_permutation(input.size());
    axes.erase(axes.begin() + static_cast<int64_t>(axis));
    return op.with({{"axes", axes}, {"sizes", permuted(output, axes)}});
  }
  return op;
}

}  // namespace

Graph with_open_batch(Graph lowered, std::span<const Shape> larger_input_shapes) {
  // The values have their shapes for one sample. Where these differ from them is the batch.
  TensorTypes larger;
  for (const Value& value : lowered.values) larger.push_back({value.type, value.shape});
  for (size_t i = 0; i < lowered.inputs.size(); ++i)
    larger[lowered.inputs[i].value].shape = larger_input_shapes[i];

  for (Node& node : lowered.nodes) {
    TensorTypes inputs;
    for (const ValueId id : node.inputs) inputs.push_back(larger[id]);
    const Shape& input = lowered.values[node.inputs[0]].shape;
    const size_t axis = std::ranges::mismatch(input, inputs[0].shape).in1 - input.begin();
    if (axis < input.size())
      node.op = with_open_axis(node.op, input, axis, lowered.values[node.outputs[0]].shape);
    larger[node.outputs[0]] = with_subject(node.subject(), [&] { return node.op.infer(inputs)[0]; });
  }
  return lowered;
}

}  // namespace kiln
