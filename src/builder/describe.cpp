#include "builder/describe.h"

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
  int64_t repeats = 1;
  if (sized) {
    fit_all_that_can_be(graph, shapes);
    if (!takes_batch(graph, shapes)) repeats = shapes[0][0];
    specialize(graph, repeats > 1 ? with_batch(graph, shapes, 1) : shapes);
    if (repeats > 1) log_note("the model's layers are written for one sample, and are shown so");
  } else {
    log_note("the model leaves input sizes open; give them with --shape to see each layer's");
  }

  const auto shape_of = [&](ValueId id) { return sized ? graph.values[id].shape : Shape{kOpenSize}; };
  for (const Port& port : graph.outputs)
    description.outputs.push_back({port.name, port.type, stacked(shape_of(port.value), repeats)});
  for (const Node& node : graph.nodes) {
    const TensorTypes inputs = graph.types_of(node.inputs);
    LayerInfo layer = {node.name, sized ? node.op.label(inputs) : std::string(node.op.name()),
                       shape_of(node.outputs[0]), node.source_layers};
    if (sized) layer.multiply_adds = node.op.multiply_adds(inputs);
    for (const ValueId input : node.inputs)
      layer.weight_bytes += static_cast<int64_t>(graph.values[input].constant.byte_size());
    description.layers.push_back(std::move(layer));
  }
  return description;
}

}  // namespace kiln
