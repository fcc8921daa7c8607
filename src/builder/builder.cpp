#include "builder/builder.h"

#include <nlohmann/json.hpp>

#include "base/hash.h"
#include "base/log.h"
#include "builder/describe.h"
#include "builder/input_shapes.h"
#include "builder/sizes/fit.h"
#include "engine/counted_outputs.h"
#include "engine/engine_state.h"
#include "passes/passes.h"

namespace kiln {
namespace {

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

  fit_to_shapes(graph, shapes);
  graph.remove_unused();
  infer_some_shapes(graph, shapes);
  bound_outputs(graph);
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

}  // namespace

Engine build_engine(ImportedModel model, const BuildOptions& options) {
  return build_for(find_build_device(options.device).target, std::move(model), options);
}

Engine build_engine(const ModelFiles& files, const BuildOptions& options) {
  const Target target = find_build_device(options.device).target;
  const MissingWeights missing = options.random_weights ? MissingWeights::kRandom : MissingWeights::kRefuse;
  ImportedModel model = import_model(files.model, files.weights, missing, {files.key, options.shapes});
  if (options.random_weights && !model.has_random_weights) {
    log_warning("{}: --random-weights is ignored, since the model has its weights", files.model.string());
  }
  return with_subject(files.model.string(), [&] { return build_for(target, std::move(model), options); });
}

Description describe_model(const ModelFiles& files, const BuildOptions& options) {
  Graph graph =
      import_model(files.model, files.weights, MissingWeights::kZeros, {files.key, options.shapes}).graph;
  return with_subject(files.model.string(), [&] { return describe_graph(std::move(graph), options); });
}

}  // namespace kiln
