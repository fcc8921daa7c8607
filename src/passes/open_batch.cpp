// Exporters write the batch size that they saw into every Reshape and Resize. This takes a 1 out again.
#include "graph/ops/indexing.h"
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

/// Follows a graph for one sample at a larger batch. Where the two shapes of a value differ is the batch.
class BatchOpener {
 public:
  BatchOpener(Graph& graph, std::span<const Shape> larger_input_shapes) : graph_(graph) {
    for (const Value& value : graph.values) larger_.push_back({value.type, value.shape});
    for (size_t i = 0; i < graph.inputs.size(); ++i)
      larger_[graph.inputs[i].value].shape = larger_input_shapes[i];
  }

  void add(Node node) {
    if (node.op.as<Concat>() != nullptr) repeat_shared_parts(node);
    TensorTypes inputs;
    for (const ValueId id : node.inputs) inputs.push_back(larger_[id]);
    if (const std::optional<int64_t> axis = batch_axis(node.inputs[0])) {
      node.op = with_open_axis(node.op, graph_.values[node.inputs[0]].shape, *axis,
                               graph_.values[node.outputs[0]].shape);
    }
    larger_[node.outputs[0]] = with_subject(node.subject(), [&] { return node.op.infer(inputs)[0]; });
    graph_.nodes.push_back(std::move(node));
  }

 private:
  std::optional<int64_t> batch_axis(ValueId id) const {
    const Shape& shape = graph_.values[id].shape;
    const auto differing = std::ranges::mismatch(shape, larger_[id].shape).in1;
    return differing != shape.end() ? std::optional(differing - shape.begin()) : std::nullopt;
  }

  /// Gives each sample its copy of a part that all of them share, such as a transformer's class token.
  void repeat_shared_parts(Node& concat) {
    const auto found =
        std::ranges::find_if(concat.inputs, [&](ValueId id) { return batch_axis(id).has_value(); });
    if (found == concat.inputs.end()) return;
    const ValueId samples = *found;
    const int64_t axis = *batch_axis(samples);
    const int64_t rank = std::ssize(larger_[samples].shape);
    if (axis == normalize_axis(concat.op.as<Concat>()->axis, rank)) return;
    for (ValueId& part : concat.inputs) {
      if (batch_axis(part) || larger_[part].shape[axis] != 1) continue;
      const ValueId batch = graph_.add_node(concat.name, ShapeOf{axis, axis + 1}, {samples});
      const ValueId shape =
          graph_.add_node(concat.name, Pad{.pads = {0, rank - axis - 1}, .value = 1}, {batch});
      const ValueId shared =
          std::exchange(part, graph_.add_node(concat.name, Expand{}, {part}, {{"shape", shape}}));
      graph_.values[part] = {.type = graph_.values[shared].type,
                             .shape = graph_.values[shared].shape,
                             .half = graph_.values[shared].half};
      larger_.resize(graph_.values.size());
      larger_[part] = larger_[shared];
      larger_[part].shape[axis] = larger_[samples].shape[axis];
    }
  }

  Graph& graph_;
  TensorTypes larger_;
};

}  // namespace

Graph with_open_batch(Graph lowered, std::span<const Shape> larger_input_shapes) {
  BatchOpener opener(lowered, larger_input_shapes);
  for (Node& node : std::exchange(lowered.nodes, {})) opener.add(std::move(node));
  return lowered;
}

}  // namespace kiln
