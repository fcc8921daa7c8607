// verify_engine(), once the model is a graph.
#pragma once

#include "engine/engine_state.h"
#include "kiln/verify.h"

namespace kiln {

struct OriginalModel {
  /// At the engine's sizes and with its inputs and outputs, but with nothing folded or rounded.
  Graph graph;
  /// Whether its files are not those that the recipe names.
  bool differs_from_recipe = false;
};

/// VerifyOptions::model is not looked at.
Verification verify_against(const Engine& engine, std::optional<OriginalModel> model,
                            const VerifyOptions& options);

/// The same for a network that is loaded already, and takes the options' inputs.
Verification verify_network(const EngineState& engine, const LoadedNetwork& network,
                            std::optional<OriginalModel> model, const VerifyOptions& options);

}  // namespace kiln
