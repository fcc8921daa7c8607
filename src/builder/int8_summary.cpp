// What a finished engine says of its INT8 layers.
#include <nlohmann/json.hpp>

#include "builder/precisions.h"
#include "engine/engine_state.h"
#include "graph/ops/convolution.h"
#include "graph/ops/matrix.h"

namespace kiln {
namespace {

constexpr std::array<std::string_view, 5> kReasonNames = {"no scale", "chosen", "pinned", "unsuitable",
                                                          "unsupported"};

using Reasons = std::map<std::string, FloatReason>;

/// By node. The recipe has them, unless the model came with its own scales.
Reasons reasons_of(const EngineContents& contents, const nlohmann::json& recipe) {
  Reasons reasons;
  const bool has_table = recipe.contains("table_hash");
  for (const Node& node : contents.graph.nodes) {
    const bool has_int8_form = node.op.as<Conv>() != nullptr || node.op.as<Linear>() != nullptr;
    if (!has_table && has_int8_form && !has_int8_weights(contents.graph, node))
      reasons[node.name] = FloatReason::kNoScale;
  }
  const nlohmann::json recorded = recipe.value("float_layers", nlohmann::json::object());
  for (const auto& entry : recorded.items()) {
    const auto* name = std::ranges::find(kReasonNames, entry.value().get<std::string>());
    if (name != kReasonNames.end())
      reasons[entry.key()] = static_cast<FloatReason>(name - kReasonNames.begin());
  }
  return reasons;
}

FloatReason reason_for(const LayerInfo& layer, const Reasons& reasons) {
  if (reasons.contains(layer.name)) return reasons.at(layer.name);
  for (const std::string& source : layer.source_layers) {
    if (reasons.contains(source)) return reasons.at(source);
  }
  return FloatReason::kUnsupported;
}

Int8Summary summarize(const PlannedNetwork& network, const Reasons& reasons) {
  Int8Summary summary;
  double in_int8 = 0;
  double total = 0;
  for (const Step& step : network.plan.steps) {
    for (const LayerInfo& layer : network.describe_apart(step, network.plan.max_batch)) {
      if (layer.multiply_adds == 0) continue;
      total += static_cast<double>(layer.multiply_adds);
      if (layer.precision == "int8") {
        in_int8 += static_cast<double>(layer.multiply_adds);
        summary.int8_layers.push_back(layer.name);
      } else {
        summary.float_layers.push_back({layer.name, reason_for(layer, reasons)});
      }
    }
  }
  summary.int8_share = total > 0 ? in_int8 / total : 0;
  return summary;
}

}  // namespace

std::string_view to_string(FloatReason reason) { return kReasonNames.at(static_cast<size_t>(reason)); }

std::optional<Int8Summary> summarize_int8(const Engine& engine) {
  const EngineState& state = *state_of(engine);
  try {
    const auto recipe = nlohmann::json::parse(state.contents().recipe);
    if (!recipe.contains("table_hash") && !has_quantization(state.contents().graph)) return std::nullopt;
    return summarize(state.planned(), reasons_of(state.contents(), recipe));
  } catch (const nlohmann::json::exception& error) {
    fail("the engine's recipe is damaged: {}", error.what());
  }
}

}  // namespace kiln
