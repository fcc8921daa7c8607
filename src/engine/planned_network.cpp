#include "engine/planned_network.h"

#include "engine/counted_outputs.h"

namespace kiln {
namespace {

/// The shape of as many results as there are samples, one after the other.
Extents stacked(Extents shape) {
  if (shape.empty()) shape = {1};
  shape[0] = Extent(0, shape[0].fixed);
  return shape;
}

std::string precision_name(DataType type) {
  return type == DataType::kFloat32   ? "fp32"
         : type == DataType::kFloat16 ? "fp16"
                                      : std::string(to_string(type));
}

}  // namespace

PlannedNetwork::PlannedNetwork(const Graph& stored, const std::vector<Shape>& shapes, const Backend& backend,
                               const PinnedTactics& tactics, std::optional<int64_t> workspace_limit) {
  BatchedGraph lowered = lower_for_batches(stored, shapes, backend.stores_fp16());
  const bool looped = lowered.batching == Batching::kLooped;
  if (looped && visible_output_count(stored) < stored.outputs.size())
    fail(
        "the model fixes its batch at 1 and has an output whose size depends on the data, so it cannot take "
        "more");
  plan = make_plan(lowered, backend, tactics, workspace_limit);
  graph = std::move(lowered.graph);
  batching = lowered.batching;
  max_batch = lowered.max_batch;
  note = lowered.note;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Extents& shape = plan.inputs[i].shape;
    input_shapes.push_back(looped && at_batch(shape, 1) != shapes[i] ? stacked(shape) : shape);
  }
  for (const Layout& output : plan.outputs)
    output_shapes.push_back(looped ? stacked(output.shape) : output.shape);
}

bool PlannedNetwork::runs_batch(int64_t batch) const {
  return batch >= (batching == Batching::kFixed ? max_batch : 1) && batch <= max_batch;
}

std::optional<int64_t> PlannedNetwork::batch_of(std::span<const Tensor> inputs) const {
  const bool is_free = batching != Batching::kFixed && !inputs[0].shape().empty();
  const int64_t batch = is_free ? inputs[0].shape()[0] : max_batch;
  const auto fits = [&](const Tensor& input, const Extents& shape) { return has_shape(input, shape, batch); };
  return runs_batch(batch) && std::ranges::equal(inputs, input_shapes, fits) ? std::optional(batch)
                                                                             : std::nullopt;
}

LayerInfo PlannedNetwork::describe(const Step& step, int64_t batch) const {
  const TensorTypes inputs = step.input_types(batch);
  LayerInfo layer = {
      .name = step.name,
      .operation = step.op.label(inputs),
      .shape = at_batch(step.outputs[0].shape, batch),
      .source_layers = step.source_layers,
      .precision = precision_name(step.outputs[0].type),
      .tactic = step.tactic,
      .multiply_adds = step.op.multiply_adds(inputs) * (batching == Batching::kLooped ? batch : 1)};
  for (const Operand& input : step.inputs)
    layer.weight_bytes += static_cast<int64_t>(input.constant.byte_size());
  return layer;
}

bool has_shape(const Tensor& tensor, const Extents& shape, int64_t batch) {
  return std::ranges::equal(tensor.shape(), shape,
                            [&](int64_t size, Extent wanted) { return size == wanted.at(batch); });
}

}  // namespace kiln
