#include "builder/builder.h"

#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "base/log.h"
#include "builder/input_shapes.h"
#include "engine/engine_state.h"
#include "graph/evaluate.h"
#include "passes/passes.h"

namespace kiln {
namespace {

/// Gives the graph shapes: the requested ones, or those of one sample if the model fixes its batch.
void infer_some_shapes(Graph& graph, const std::vector<Shape>& shapes) {
  try {
    infer_shapes(graph, shapes);
  } catch (const Error& error) {
    const int64_t declared = !shapes.empty() && carries_batch(graph, 0) ? graph.inputs[0].shape[0] : 0;
    if (error.fault() != Fault::kInput || declared == 0) throw;
    infer_shapes(graph, with_batch(graph, shapes, std::max<int64_t>(declared, 1)));
  }
}

std::string make_recipe(const ImportedModel& model, const BuildOptions& options,
                        const std::vector<Shape>& shapes, const Target& target) {
  using nlohmann::json;
  json recipe = {{"tensorkiln", version()},
                 {"model_hash", model.model_hash},
                 {"random_weights", model.has_random_weights},
                 {"target", target.name()},
                 {"precision", options.precision == Precision::kFp16 ? "fp16" : "fp32"},
                 {"io", options.io == IoFormat::kFp16Nhwc ? "fp16-nhwc" : "model"},
                 {"shapes", json::object()},
                 {"outputs", options.outputs}};
  for (size_t i = 0; i < shapes.size(); ++i) recipe["shapes"][model.graph.inputs[i].name] = shapes[i];
  if (!model.weights_hash.empty()) recipe["weights_hash"] = model.weights_hash;
  if (const auto labels = model.graph.metadata.find("labels"); labels != model.graph.metadata.end()) {
    recipe["labels_hash"] = content_hash(labels->second);
  }
  if (target.gpu) {
    recipe["multiprocessors"] = target.gpu->multiprocessors;
    recipe["nvrtc"] = cuda::compiler_version();
  }
  return recipe.dump(-1, ' ', false, json::error_handler_t::replace);
}

Engine build_for(const Target& target, ImportedModel model, const BuildOptions& options) {
  Graph& graph = model.graph;
  if (!options.outputs.empty()) graph.select_outputs(options.outputs);
  graph.remove_unused();
  std::vector<Shape> shapes = requested_shapes(graph, options);
  require_known_sizes(graph, shapes);
  std::string recipe = make_recipe(model, options, shapes, target);

  infer_some_shapes(graph, shapes);
  simplify(graph);
  if (options.io == IoFormat::kFp16Nhwc) {
    use_fp16_nhwc_ports(graph, shapes);
    infer_some_shapes(graph, shapes);
  }
  if (options.precision == Precision::kFp16) {
    assign_fp16(graph);
    if (!target.gpu) log_note("on a CPU, FP16 only halves the stored weights; the arithmetic is FP32");
  }
  return Engine(EngineState::build({std::move(recipe), std::move(graph), std::move(shapes), target}));
}

Description describe_graph(Graph& graph, const BuildOptions& options) {
  if (!options.outputs.empty()) graph.select_outputs(options.outputs);
  const std::vector<Shape> shapes = requested_shapes(graph, options);
  Description description;
  for (size_t i = 0; i < shapes.size(); ++i) {
    description.inputs.push_back({graph.inputs[i].name, graph.inputs[i].type, shapes[i]});
    if (carries_batch(graph, i)) description.inputs.back().batch_axis = 0;
  }
  const bool sized = std::ranges::none_of(
      shapes, [](const Shape& shape) { return std::ranges::count(shape, kOpenSize) > 0; });
  if (sized) {
    specialize(graph, shapes);
  } else {
    log_note("the model leaves input sizes open; give them with --shape to see each layer's");
  }

  const auto shape_of = [&](ValueId id) { return sized ? graph.values[id].shape : Shape{kOpenSize}; };
  for (const Port& port : graph.outputs)
    description.outputs.push_back({port.name, port.type, shape_of(port.value)});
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

}  // namespace

Engine build_engine(ImportedModel model, const BuildOptions& options) {
  return build_for(find_build_device(options.device).target, std::move(model), options);
}

Engine build_engine(const ModelFiles& files, const BuildOptions& options) {
  const Target target = find_build_device(options.device).target;
  const MissingWeights missing = options.random_weights ? MissingWeights::kRandom : MissingWeights::kRefuse;
  ImportedModel model = import_model(files.model, files.weights, missing);
  if (options.random_weights && !model.has_random_weights) {
    log_warning("{}: --random-weights is ignored, since the model has its weights", files.model.string());
  }
  return with_subject(files.model.string(), [&] { return build_for(target, std::move(model), options); });
}

Description describe_model(const ModelFiles& files, const BuildOptions& options) {
  Graph graph = import_model(files.model, files.weights, MissingWeights::kZeros).graph;
  return with_subject(files.model.string(), [&] { return describe_graph(graph, options); });
}

}  // namespace kiln
