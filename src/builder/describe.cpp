#include "builder/describe.h"

#include <set>

#include "base/log.h"
#include "builder/input_shapes.h"
#include "builder/sizes/fit.h"
#include "engine/batch.h"
#include "graph/evaluate.h"

namespace kiln {
namespace {

/// Layers that no output needs are shown too, but must not pin a size at which the model builds.
void fit_all_that_can_be(Graph& graph, const std::vector<Shape>& shapes) {
  Graph needed = graph;
  needed.remove_unused();
  const bool has_unused_layers = needed.nodes.size() < graph.nodes.size();
  try {
    fit_to_shapes(graph, shapes);
  } catch (const Error& error) {
    if (error.fault() != Fault::kInput || !has_unused_layers) throw;
    fit_to_shapes(needed, shapes);
    graph = std::move(needed);
  }
}

/// The shape of so many results, one after the other.
Shape stacked(Shape shape, int64_t count) {
  if (count == 1) return shape;
  if (shape.empty()) return {count};
  shape[0] *= count;
  return shape;
}

/// Whether the graph, as it is written, takes the whole batch. If not, an engine deals with that.
bool takes_batch(Graph graph, const std::vector<Shape>& shapes) {
  if (shapes.empty() || !carries_batch(graph, 0) || shapes[0][0] == 1) return true;
  const int64_t declared = graph.inputs[0].shape[0];
  if (declared > 1) return true;
  try {
    infer_shapes(graph, shapes);
  } catch (const Error& error) {
    if (error.fault() != Fault::kInput) throw;
    return false;
  }
  if (declared == kOpenSize) return true;
  Graph single = graph;
  infer_shapes(single, with_batch(graph, shapes, 1));
  return std::ranges::all_of(graph.outputs, [&](const Port& port) {
    return graph.values[port.value].shape == stacked(single.values[port.value].shape, shapes[0][0]);
  });
}

int64_t moved_bytes(const Graph& graph, const Node& node) {
  std::set<ValueId> operands(node.inputs.begin(), node.inputs.end());
  operands.insert(node.outputs.begin(), node.outputs.end());
  int64_t bytes = 0;
  for (const ValueId id : operands) {
    const Value& value = graph.values[id];
    const DataType type = value.constant ? value.constant.type() : value.type;
    bytes += element_count(value.shape) * static_cast<int64_t>(size_of(type));
  }
  return bytes;
}

std::vector<size_t> ascending(const std::set<size_t>& positions) {
  return {positions.begin(), positions.end()};
}

/// Adds the tensors and layers. `uses` is what each node read before its parameters were bound.
void add_layers(Description& description, const Graph& graph, const std::vector<ValueIds>& uses, bool sized) {
  std::vector<LayerTensor> tensors(graph.values.size());
  const auto add_tensor = [&](ValueId id, DataType type, const Shape& shape, std::optional<size_t> layer) {
    const Value& value = graph.values[id];
    tensors[id] = {value.name.empty() ? fmt::format("#{}", id) : value.name, type, shape, value.source_names,
                   layer};
    description.tensors.push_back(tensors[id]);
  };
  std::vector<std::optional<size_t>> input_of(graph.values.size());
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Port& port = graph.inputs[i];
    add_tensor(port.value, port.type, sized ? graph.values[port.value].shape : description.inputs[i].shape,
               {});
    input_of[port.value] = i;
  }

  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    const TensorTypes types = graph.types_of(node.inputs);
    LayerInfo layer = {.name = node.name,
                       .operation = sized ? node.op.label(types) : std::string(node.op.name()),
                       .source_layers = node.source_layers,
                       .multiply_adds = sized ? node.op.multiply_adds(types) : 0};
    for (const ValueId id : node.inputs) {
      const Tensor& constant = graph.values[id].constant;
      layer.weight_bytes += static_cast<int64_t>(constant.byte_size());
      if (!constant) layer.inputs.push_back(tensors[id]);
    }
    for (const ValueId id : node.outputs) {
      add_tensor(id, graph.values[id].type, sized ? graph.values[id].shape : Shape{kOpenSize}, i);
      layer.outputs.push_back(tensors[id]);
    }
    layer.shape = layer.outputs[0].shape;
    if (sized) layer.moved_bytes = moved_bytes(graph, node);

    std::set<size_t> layers;
    std::set<size_t> inputs;
    for (const ValueId id : uses[i]) {
      if (const auto producer = tensors[id].layer) layers.insert(*producer);
      if (const auto input = input_of[id]) inputs.insert(*input);
    }
    layer.reads_layers = ascending(layers);
    layer.reads_inputs = ascending(inputs);
    description.layers.push_back(std::move(layer));
  }
}

}  // namespace

Description describe_graph(Graph graph, const BuildOptions& options) {
  if (!options.outputs.empty()) graph.select_outputs(options.outputs);
  const std::vector<Shape> shapes = requested_shapes(graph, options);
  Description description;
  for (size_t i = 0; i < shapes.size(); ++i) {
    description.inputs.push_back({graph.inputs[i].name, graph.inputs[i].type, shapes[i]});
    if (carries_batch(graph, i)) description.inputs.back().batch_axis = 0;
  }
  const bool sized = std::ranges::none_of(
      shapes, [](const Shape& shape) { return std::ranges::count(shape, kOpenSize) > 0; });
  if (sized) fit_all_that_can_be(graph, shapes);
  std::vector<ValueIds> uses;
  for (const Node& node : graph.nodes) uses.push_back(node.uses());
  int64_t repeats = 1;
  if (sized) {
    if (!takes_batch(graph, shapes)) repeats = shapes[0][0];
    specialize(graph, repeats > 1 ? with_batch(graph, shapes, 1) : shapes);
    if (repeats > 1) log_note("the model's layers are written for one sample, and are shown so");
  } else {
    log_note("the model leaves input sizes open; give them with --shape to see each layer's");
  }

  const auto shape_of = [&](ValueId id) { return sized ? graph.values[id].shape : Shape{kOpenSize}; };
  for (const Port& port : graph.outputs)
    description.outputs.push_back({port.name, port.type, stacked(shape_of(port.value), repeats)});
  add_layers(description, graph, uses, sized);
  return description;
}

}  // namespace kiln
