#include "quant/verify.h"

#include <nlohmann/json.hpp>

#include "base/evictable_file.h"
#include "builder/builder.h"
#include "passes/passes.h"

namespace kiln {
namespace {

/// What the recipe says about the model, and about how the engine's inputs and outputs follow from it.
struct Origin {
  BuildOptions options;
  std::string model_hash;
  std::string weights_hash;
};

Origin origin_of(const EngineContents& contents) {
  try {
    const auto recipe = nlohmann::json::parse(contents.recipe);
    Origin origin = {{}, recipe.at("model_hash"), recipe.value("weights_hash", "")};
    recipe.at("shapes").get_to(origin.options.shapes);
    recipe.at("outputs").get_to(origin.options.outputs);
    origin.options.io = recipe.at("io") == "fp16-nhwc" ? IoFormat::kFp16Nhwc : IoFormat::kModel;
    origin.options.random_weights = recipe.at("random_weights");
    return origin;
  } catch (const nlohmann::json::exception& error) {
    fail("the engine's recipe is damaged: {}", error.what());
  }
}

/// Puts the model's ports into the engine's order.
void align_ports(std::vector<Port>& ports, std::span<const Port> wanted, std::string_view kind) {
  for (size_t i = 0; i < wanted.size(); ++i) {
    const auto rest = std::span(ports).subspan(std::min(i, ports.size()));
    const auto found = std::ranges::find(rest, wanted[i].name, &Port::name);
    if (found == rest.end()) fail("it has no {} called '{}'", kind, wanted[i].name);
    std::swap(*found, rest.front());
  }
  if (ports.size() > wanted.size()) fail("the engine has no {} called '{}'", kind, ports[wanted.size()].name);
}

Graph like_engine(Graph graph, const BuildOptions& options, const Graph& stored) {
  std::vector<Shape> shapes = select_ports(graph, options);
  fit_ports(graph, shapes);
  if (options.io == IoFormat::kFp16Nhwc) use_fp16_nhwc_ports(graph, shapes);
  align_ports(graph.inputs, stored.inputs, "input");
  align_ports(graph.outputs, stored.outputs, "output");
  return graph;
}

}  // namespace

Verification verify_engine(const Engine& engine, const VerifyOptions& options) {
  keep_in_memory(state_of(engine)->contents().file);
  if (!options.model) return verify_against(engine, std::nullopt, options);

  const ModelFiles& files = *options.model;
  const EngineContents& contents = state_of(engine)->contents();
  const Origin origin = origin_of(contents);
  const MissingWeights missing =
      origin.options.random_weights ? MissingWeights::kRandom : MissingWeights::kRefuse;
  ImportedModel model = import_model(files.model, files.weights, missing, {files.key, origin.options.shapes});

  std::vector<std::string> notes;
  const auto compare = [&](const std::filesystem::path& file, const std::string& hash,
                           const std::string& recorded) {
    if (hash == recorded || file.empty()) return;
    notes.push_back(fmt::format(
        "{} is not the file that the engine was built from: its hash is {}, and the recipe has {}",
        file.string(), hash, recorded.empty() ? "none" : recorded));
  };
  compare(files.model, model.model_hash, origin.model_hash);
  compare(files.weights, model.weights_hash, origin.weights_hash);

  Graph graph = with_subject(fmt::format("{} does not fit the engine", files.model.string()), [&] {
    return like_engine(std::move(model.graph), origin.options, contents.graph);
  });
  Verification result = verify_against(engine, OriginalModel{std::move(graph), !notes.empty()}, options);
  result.notes.insert(result.notes.end(), notes.begin(), notes.end());
  return result;
}

}  // namespace kiln
