#include "builder/builder.h"

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "builder/describe.h"
#include "builder/input_shapes.h"
#include "builder/layer_names.h"
#include "builder/sizes/fit.h"
#include "engine/counted_outputs.h"
#include "engine/engine_state.h"
#include "engine/tuning.h"
#include "passes/passes.h"

namespace kiln {
namespace {

using nlohmann::json;

const char* name_of(Precision precision) {
  return precision == Precision::kInt8 ? "int8" : precision == Precision::kFp16 ? "fp16" : "fp32";
}

json make_recipe(const ImportedModel& model, const BuildOptions& options, const std::vector<Shape>& shapes,
                 const Target& target) {
  json recipe = {{"tensorkiln", version()},
                 {"model_hash", model.model_hash},
                 {"random_weights", model.has_random_weights},
                 {"target", target.name()},
                 {"precision", name_of(options.precision)},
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
  for (const auto& [layer, precision] : options.layer_precisions)
    recipe["layer_precisions"][layer] = name_of(precision);
  if (options.workspace_bytes) recipe["workspace"] = *options.workspace_bytes;
  return recipe;
}

std::string text_of(const json& value) { return value.dump(-1, ' ', false, json::error_handler_t::replace); }

std::filesystem::path timing_cache_path(const BuildOptions& options) {
  if (!options.timing_cache.empty()) return options.timing_cache;
  if (cache_folder().empty())
    fail(Fault::kCaller, "there is no cache folder, so --tune needs --timing-cache");
  return cache_folder() / "timing.json";
}

Engine plan_and_compile(EngineContents contents, json recipe, const Device& device,
                        const BuildOptions& options) {
  if (options.workspace_bytes.value_or(0) < 0) fail(Fault::kCaller, "the workspace cannot be negative");
  contents.workspace_limit = options.workspace_bytes;
  if (options.tune || !options.timing_cache.empty())
    contents.tactics = timed_tactics(contents, device, timing_cache_path(options), options.tune);
  // Only the entries that were used count, so a cache can grow without changing the engines made from it.
  if (!contents.tactics.empty()) recipe["timing_hash"] = content_hash(text_of(contents.tactics));
  contents.recipe = text_of(recipe);
  return Engine(EngineState::build(std::move(contents)));
}

/// The nodes that BuildOptions::layer_precisions keeps in FP32.
std::set<size_t> pinned_nodes(const Graph& graph, const LayerNames& names, const BuildOptions& options) {
  std::set<size_t> pinned;
  for (const auto& entry : options.layer_precisions) {
    if (entry.second != Precision::kFp32) {
      fail(Fault::kCaller,
           "--layer-precision {}=fp16: a layer can only be raised to fp32; build with --precision fp16, and "
           "raise those that need it",
           entry.first);
    }
    pinned.merge(with_subject("--layer-precision", [&] { return names.find_nodes(graph, entry.first); }));
  }
  return pinned;
}

Engine build_for(const Device& device, ImportedModel model, const BuildOptions& options) {
  const Target& target = device.target;
  Graph& graph = model.graph;
  std::vector<Shape> shapes = select_ports(graph, options);
  json recipe = make_recipe(model, options, shapes, target);

  fit_ports(graph, shapes);
  const LayerNames names(graph);
  simplify(graph);
  if (options.io == IoFormat::kFp16Nhwc) {
    use_fp16_nhwc_ports(graph, shapes);
    infer_some_shapes(graph, shapes);
  }
  const std::set<size_t> pinned = pinned_nodes(graph, names, options);
  if (options.precision == Precision::kFp16) {
    assign_fp16(graph, pinned);
    if (!target.gpu) log_note("on a CPU, FP16 only halves the stored weights; the arithmetic is FP32");
  }
  return plan_and_compile({{}, std::move(graph), std::move(shapes), target}, std::move(recipe), device,
                          options);
}

}  // namespace

std::vector<Shape> select_ports(Graph& graph, const BuildOptions& options) {
  if (!options.outputs.empty()) graph.select_outputs(options.outputs);
  graph.remove_unused();
  std::vector<Shape> shapes = requested_shapes(graph, options);
  require_known_sizes(graph, shapes);
  return shapes;
}

void fit_ports(Graph& graph, const std::vector<Shape>& shapes) {
  fit_to_shapes(graph, shapes);
  graph.remove_unused();
  infer_some_shapes(graph, shapes);
  bound_outputs(graph);
}

Engine build_engine(ImportedModel model, const BuildOptions& options) {
  return build_for(find_build_device(options.device), std::move(model), options);
}

Engine build_engine(const ModelFiles& files, const BuildOptions& options) {
  const Device device = find_build_device(options.device);
  const MissingWeights missing = options.random_weights ? MissingWeights::kRandom : MissingWeights::kRefuse;
  ImportedModel model = import_model(files.model, files.weights, missing, {files.key, options.shapes});
  if (options.random_weights && !model.has_random_weights) {
    log_warning("{}: --random-weights is ignored, since the model has its weights", files.model.string());
  }
  return with_subject(files.model.string(), [&] { return build_for(device, std::move(model), options); });
}

Description describe_model(const ModelFiles& files, const BuildOptions& options) {
  Graph graph =
      import_model(files.model, files.weights, MissingWeights::kZeros, {files.key, options.shapes}).graph;
  return with_subject(files.model.string(), [&] { return describe_graph(std::move(graph), options); });
}

}  // namespace kiln
