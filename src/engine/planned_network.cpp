#include "engine/planned_network.h"

#include <set>

#include "engine/counted_outputs.h"
#include "engine/views.h"
#include "graph/ops/convolution.h"
#include "graph/ops/indexing.h"
#include "graph/ops/quantization.h"
#include "graph/size_checks.h"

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

/// A convolution's is that of its weights, whatever it reads and writes.
DataType working_type(const Step& step) {
  for (const Step& part : step.all_parts()) {
    if (part.op.as<Conv>() != nullptr) return part.inputs[Conv::kWeights].type;
  }
  return step.outputs[0].type;
}

std::string label_of(const Step& step, const TensorTypes& inputs) {
  if (step.op.as<Cast>() == nullptr || step.inputs[0].quantization == step.outputs[0].quantization)
    return step.op.label(inputs);
  return !step.outputs[0].quantization ? "Dequantize"
         : step.inputs[0].quantization ? "Requantize"
                                       : "Quantize";
}

std::vector<std::optional<size_t>> find_computing_steps(const Graph& graph, const Plan& plan) {
  std::vector<std::optional<size_t>> steps(graph.values.size());
  for (size_t i = 0; i < plan.steps.size(); ++i) {
    for (const Step& part : plan.steps[i].all_parts()) {
      const ValueId result = part.outputs[0].value;
      const bool is_copy = part.inputs[0].value == result;
      if (!is_copy) steps[result] = i;
    }
  }
  for (const Node& node : graph.nodes) {
    const bool is_done_on_the_way = node.op.as<FakeQuantize>() != nullptr && !steps[node.outputs[0]];
    if (is_view(node.op) || is_done_on_the_way) steps[node.outputs[0]] = steps[node.inputs[0]];
  }
  return steps;
}

/// An element that is broadcast counts once.
int64_t bytes_of(const Operand& operand, int64_t batch) {
  auto bytes = static_cast<int64_t>(size_of(operand.type));
  for (size_t axis = 0; axis < operand.rank(); ++axis) {
    const int64_t size = operand.shape[axis].at(batch);
    const bool is_broadcast = axis < operand.strides.size() && operand.strides[axis] == Extent(0);
    bytes *= is_broadcast ? std::min<int64_t>(size, 1) : size;
  }
  return bytes;
}

int64_t moved_bytes(const Step& step, int64_t batch) {
  int64_t written = 0;
  for (const Operand& output : step.outputs) written += bytes_of(output, batch);
  int64_t read = 0;
  std::set<ValueId> counted;
  for (const Operand& input : step.inputs) {
    if (!counted.insert(input.value).second) continue;
    const bool is_table = step.op.as<Gather>() != nullptr && &input == step.inputs.data();
    read += is_table ? std::min(bytes_of(input, batch), written) : bytes_of(input, batch);
  }
  return read + written;
}

}  // namespace

PlannedNetwork::PlannedNetwork(const Graph& stored, const std::vector<Shape>& inputs, const Backend& backend,
                               const PinnedTactics& tactics, std::optional<int64_t> workspace_limit) {
  BatchedGraph lowered = lower_for_batches(stored, inputs, backend.stores_fp16());
  const bool looped = lowered.batching == Batching::kLooped;
  if (looped && visible_output_count(stored) < stored.outputs.size())
    fail(
        "the model fixes its batch at 1 and has an output whose size depends on the data, so it cannot take "
        "more");
  merged_layers = merge_where_faster(lowered, backend);
  plan = make_plan(lowered, backend, tactics, workspace_limit);
  is_divisible = has_separate_samples(lowered);
  graph = std::move(lowered.graph);
  shapes = std::move(lowered.shapes);
  batching = lowered.batching;
  max_batch = lowered.max_batch;
  note = lowered.note;
  computing_steps = find_computing_steps(graph, plan);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Extents& shape = plan.inputs[i].shape;
    input_shapes.push_back(looped && at_batch(shape, 1) != inputs[i] ? stacked(shape) : shape);
  }
  for (const Layout& output : plan.outputs)
    output_shapes.push_back(looped ? stacked(output.shape) : output.shape);
  if (!looped) return;
  // The plan has seen one sample only, but the limit on a tensor holds for the whole batch.
  for (const Layout& output : plan.outputs)
    element_count(Shape{max_batch, element_count(at_batch(output.shape, 1))});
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
  const int64_t passes = batching == Batching::kLooped ? batch : 1;
  LayerInfo layer = {.name = step.name,
                     .shape = at_batch(step.outputs[0].shape, batch),
                     .source_layers = step.source_layers,
                     .precision = precision_name(working_type(step)),
                     .tactic = step.tactic,
                     .moved_bytes = bounded_product(moved_bytes(step, batch), passes)};
  for (const Step& part : step.all_parts()) {
    const TensorTypes inputs = part.input_types(batch);
    layer.operation += (layer.operation.empty() ? "" : ", ") + label_of(part, inputs);
    layer.multiply_adds += bounded_product(part.op.multiply_adds(inputs), passes);
  }
  for (const Operand& input : step.inputs) {
    const Tensor& constant = input.constant ? input.constant : graph.values[input.value].constant;
    layer.weight_bytes += static_cast<int64_t>(constant.byte_size());
    layer.weight_bytes +=
        static_cast<int64_t>(input.filters.scales.byte_size() + input.filters.zero_points.byte_size());
    if (!constant) layer.inputs.push_back(describe(input, batch));
  }
  for (const Operand& output : step.outputs) layer.outputs.push_back(describe(output, batch));
  return layer;
}

std::vector<LayerInfo> PlannedNetwork::describe_apart(const Step& step, int64_t batch) const {
  std::vector<LayerInfo> layers;
  for (const Step& part : step.all_parts()) {
    LayerInfo whole = describe(part, batch);
    whole.tactic = step.tactic;
    const auto merged = merged_layers.find(part.outputs[0].value);
    if (merged == merged_layers.end()) {
      layers.push_back(std::move(whole));
      continue;
    }
    for (const MergedLayer& member : merged->second) {
      LayerInfo& layer = layers.emplace_back(whole);
      layer.name = member.name;
      layer.source_layers = member.source_layers;
      layer.shape[1] = member.filters;
      layer.multiply_adds = whole.multiply_adds / whole.shape[1] * member.filters;
    }
  }
  return layers;
}

LayerTensor PlannedNetwork::describe(const Operand& operand, int64_t batch) const {
  LayerTensor tensor = {name_of(operand.value), operand.type, at_batch(operand.shape, batch),
                        graph.values[operand.value].source_names, computing_steps[operand.value]};
  set_quantization(tensor, operand.quantization);
  return tensor;
}

std::string PlannedNetwork::name_of(ValueId value) const {
  const std::string& name = graph.values[value].name;
  return name.empty() ? fmt::format("#{}", value) : name;
}

void set_quantization(LayerTensor& tensor, Quantization quantization) {
  if (!quantization) return;
  tensor.type = DataType::kInt8;
  tensor.scale = quantization.scale;
  tensor.zero_point = quantization.zero_point;
}

bool has_shape(const Tensor& tensor, const Extents& shape, int64_t batch) {
  return std::ranges::equal(tensor.shape(), shape,
                            [&](int64_t size, Extent wanted) { return size == wanted.at(batch); });
}

}  // namespace kiln
